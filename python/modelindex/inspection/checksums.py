"""`--checksum`: every byte of a model and of its companions."""

import hashlib
from collections.abc import Callable
from math import prod

from modelindex._native import tensor_fingerprint
from modelindex.errors import DamagedError, RefusedError, UnreadableError
from modelindex.inspection.reading import explain
from modelindex.schema import Artifact, Tensor
from modelindex.storage.folder import ModelFile

_NAMED = 3


def add_checksums(file: ModelFile, model: Artifact, expect: Callable[[int], None] = lambda size: None) -> None:
    """`expect` hears the size of each companion before it is read."""
    try:
        extents = [extent for extent in file.extents if extent[1].size_bytes is not None and model.status == "ok"]
        extents.sort(key=lambda extent: (extent[0], extent[1].size_bytes))
        model.sha256, corrupt, crcs = file.source.checksum([(at, tensor.size_bytes or 0) for at, tensor in extents])
        for (_, tensor), crc in zip(extents, crcs, strict=False):
            tensor.fingerprint = _fingerprint(tensor, crc)
        if corrupt:
            _mark_damaged(model, _blame(model, corrupt))
        digests = []
        for name in sorted(file.folder.claimed - {file.name}) if file.folder else ():
            if file.folder and (source := file.folder.open(name)) is not None:
                expect(source.size)
                digest, corrupt, _ = source.checksum([])
                model.note("companion_sha256", f"{digest}  {name}")
                digests.append(digest)
                if corrupt:
                    _mark_damaged(model, f"{name}: the member {corrupt[0]} fails its CRC")
        if file.folder and (parts := file.folder.corrupt() & {file.name, *file.folder.claimed}):
            _mark_damaged(model, f"{min(parts)} fails its CRC in the archive")
        # One program is often saved with different weights, and those are no duplicates.
        if digests and model.status == "ok":
            model.content_fingerprint = hashlib.sha256("".join([model.sha256, *digests]).encode()).hexdigest()[:16]
    except (DamagedError, RefusedError, UnreadableError) as error:
        if model.status == "ok" or isinstance(error, UnreadableError):
            model.status, model.error = explain(error)


def _fingerprint(tensor: Tensor, crc: int) -> int | None:
    """That of the same tensor in a torch zip."""
    shape = tensor.shape or []
    strides = [prod(shape[axis + 1 :]) if tensor.size_bytes else 1 for axis in range(len(shape))]
    return tensor_fingerprint(tensor.dtype or "", shape, strides, 0, tensor.size_bytes or 0, crc)


def _mark_damaged(model: Artifact, cause: str) -> None:
    """Stored CRCs no longer speak for the weights."""
    if model.status == "ok":
        model.status, model.error = "damaged", cause
    model.weights_fingerprint = model.content_fingerprint = None
    for tensor in model.tensors:
        tensor.fingerprint = None


def _blame(model: Artifact, members: list[str]) -> str:
    member, others = members[0], len(members) - 1
    storages = (member, member.partition("/")[2])
    names = [tensor.name for tensor in model.tensors if tensor.name and tensor.storage in storages]
    cause = f"the member {member} fails its CRC"
    if names:
        listed = ", ".join(names[:_NAMED]) + ", ..." * (len(names) > _NAMED)
        cause = f"the tensor{'s' * (len(names) > 1)} {listed} {'are' if len(names) > 1 else 'is'} corrupt: {cause}"
    return f"{cause} (and {others} more)" if others else cause
