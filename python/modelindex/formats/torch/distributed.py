"""A `torch.distributed.checkpoint` folder: the pickle `.metadata` says where each piece lies in the .distcp files."""

import re
from typing import Any, TypeVar

import msgspec

from modelindex.errors import DamagedError, FormatError
from modelindex.formats import scan as scanner
from modelindex.formats.facts import add_nested, claim_data
from modelindex.schema import Artifact, Tensor
from modelindex.storage.folder import ModelFile
from modelindex.stubs import Global, Object

_PARAM_GROUPS = re.compile(r"(^|.*\.)param_groups(\.|$)")
T = TypeVar("T")


class _Place(msgspec.Struct):
    relative_path: str
    offset: int
    length: int
    transform_descriptors: object = None


def decode(file: ModelFile, artifact: Artifact) -> None:
    checkpoint = _fields(scanner.load(file.source))
    version = checkpoint.get("version")
    artifact.format_version = version if isinstance(version, str) else None
    values = set()
    items = _checked(checkpoint.get("state_dict_metadata"), dict[Any, Any])
    # An optimizer under any name has its `state` beside its `param_groups`.
    states = tuple({f"{found[1]}state." for name in items if (found := _PARAM_GROUPS.match(str(name)))})
    for name, item in items.items():
        if "size" in _fields(item):
            artifact.tensors.append(_tensor(str(name), _fields(item), states))
        else:
            values.add(str(name))

    needed: dict[str, int] = {}
    pickled = []
    for index, stored in _checked(checkpoint.get("storage_data") or {}, dict[Any, Any]).items():
        if _fields(stored).get("relative_path"):
            place = _checked(_fields(stored), _Place)
            needed[place.relative_path] = max(needed.get(place.relative_path, 0), place.offset + place.length)
            if (name := str(_fields(index).get("fqn"))) in values and not place.transform_descriptors:
                pickled.append((name, place))
    artifact.note("shard_count", len(needed))
    if file.folder is not None:
        claim_data(file.folder, needed, "shard")
        for name, place in pickled:
            # A value that is no tensor is a whole `torch.save` inside a shard, and is unpickled on loading.
            if (source := file.folder.open(place.relative_path)) is not None:
                add_nested(artifact, name, source.slice(place.offset, place.length), "value.pt")


def decode_shard(file: ModelFile, artifact: Artifact) -> None:
    """A shard is no model. Without `.metadata`, which is written last, it stands for a save that did not finish."""
    if file.folder is None or file.folder.names(".metadata"):
        raise FormatError("it is a shard of a distributed checkpoint")
    artifact.format = "torch_distributed"
    raise DamagedError("the checkpoint is incomplete: its .metadata is missing", kind="missing-companion")


def _fields(value: object) -> dict[str, Any]:
    return value.state if isinstance(value, Object) and isinstance(value.state, dict) else {}


def _checked(value: object, expected: type[T]) -> T:
    try:
        return msgspec.convert(value, expected)
    except msgspec.ValidationError:
        raise DamagedError("its pickle is not laid out as a checkpoint's metadata") from None


def _tensor(name: str, fields: dict[str, Any], optimizer_states: tuple[str, ...]) -> Tensor:
    # The properties were a dataclass's fields before torch 2.3, and are a tuple since.
    properties = getattr(fields.get("properties"), "state", None)
    dtype = (
        properties[0]
        if properties and isinstance(properties, tuple)
        else _checked(properties, dict[Any, Any]).get("dtype")
    )
    return Tensor(
        name,
        dtype.name if isinstance(dtype, Global) else None,
        _checked(fields["size"], list[int]),
        optimizer_state=name.startswith(optimizer_states),
    )
