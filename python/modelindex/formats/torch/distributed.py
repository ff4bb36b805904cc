"""A `torch.distributed.checkpoint` folder: the pickle `.metadata` says where each piece lies in the .distcp files."""

import re
from collections.abc import Iterator
from itertools import chain
from math import prod
from typing import Any, TypeVar

import msgspec

from modelindex._native import Source
from modelindex.errors import DamagedError, FormatError
from modelindex.formats import scan as scanner
from modelindex.formats.facts import add_nested, claim_data, claim_if_present
from modelindex.schema import Artifact, Tensor
from modelindex.storage.folder import ModelFile
from modelindex.stubs import Global, Object

_PARAM_GROUPS = re.compile(r"(^|.*\.)param_groups(\.|$)")
_RANK_METADATA = re.compile(r"__(\d{1,6})\.metadata")
_TORCH_SHARD = re.compile(r"__(\d{1,6})_\d+\.distcp")
_PADDLE_SHARD = re.compile(r"\d+_(\d+)\.distcp")
_PROGRESS = {
    "epoch": ["epoch"],
    "step": ["global_step", "step"],
    "learning_rate": ["param_groups.0.initial_lr", "param_groups.0.lr"],
}
T = TypeVar("T")


class _Place(msgspec.Struct):
    relative_path: str
    offset: int
    length: int
    transform_descriptors: object = None


class _Chunk(msgspec.Struct, frozen=True):
    offsets: tuple[int, ...]
    sizes: tuple[int, ...]


def decode(file: ModelFile, artifact: Artifact) -> None:
    checkpoints = [_fields(scanner.load(file.source)), *_other_ranks(file, artifact)]
    version = checkpoints[0].get("version")
    artifact.format_version = version if isinstance(version, str) else None
    items: dict[str, list[dict[str, Any]]] = {}
    for checkpoint in checkpoints:
        for key, item in _checked(checkpoint.get("state_dict_metadata"), dict[Any, Any]).items():
            items.setdefault(str(key), []).append(_fields(item))
    # An optimizer under any name has its `state` beside its `param_groups`.
    states = tuple({f"{found[1]}state." for name in items if (found := _PARAM_GROUPS.match(name))})
    values = {name for name, ranks in items.items() if "size" not in ranks[0]}
    artifact.tensors = [_tensor(name, ranks[0], states) for name, ranks in items.items() if name not in values]

    needed: dict[str, int] = {}
    pickled = []
    stores = (_checked(checkpoint.get("storage_data") or {}, dict[Any, Any]) for checkpoint in checkpoints)
    for index, stored in chain.from_iterable(store.items() for store in stores):
        if _fields(stored).get("relative_path"):
            place = _checked(_fields(stored), _Place)
            needed[place.relative_path] = max(needed.get(place.relative_path, 0), place.offset + place.length)
            if (name := str(_fields(index).get("fqn"))) in values and not place.transform_descriptors:
                pickled.append((name, place))
    artifact.note("shard_count", len(needed))
    if file.folder is not None:
        claim_data(file.folder, needed, "shard")
        sound = {}
        for name, place in pickled:
            # A value that is no tensor is a whole `torch.save` inside a shard, and is unpickled on loading.
            if (source := file.folder.open(place.relative_path)) is not None:
                value = source.slice(place.offset, place.length)
                if (nested := add_nested(artifact, name, value, "value.pt")) and nested.status == "ok":
                    sound[name] = value
        _note_progress(artifact, sound)
        if _RANK_METADATA.fullmatch(file.name):
            for tensor in artifact.tensors:
                _check_chunks(tensor, items[str(tensor.name)])


def _note_progress(artifact: Artifact, values: dict[str, Source]) -> None:
    for fact, endings in _PROGRESS.items():
        names = (name for ending in endings for name in values if f".{name}".endswith(f".{ending}"))
        if (name := next(names, None)) and type(number := scanner.load(values[name])) in (int, float):
            artifact.note(fact, number)


def decode_shard(file: ModelFile, artifact: Artifact) -> None:
    """A shard is no model. Without its metadata, which is written last, it stands for a save that did not finish."""
    names = [] if file.folder is None else file.folder.names(".metadata")
    # Paddle numbers the checkpoints of one folder: `1_0.distcp` is rank 1 of `0.metadata`.
    paddle = _PADDLE_SHARD.fullmatch(file.name)
    own = f"{paddle[1]}.metadata" if paddle else ".metadata"
    if file.folder is None or any(name == own or not name.removesuffix(".metadata").isdecimal() for name in names):
        raise FormatError("it is a shard of a distributed checkpoint")
    artifact.framework = "paddle" if paddle else "torch"
    artifact.format = f"{artifact.framework}_distributed"
    raise DamagedError(f"the checkpoint is incomplete: its {own} is missing", kind="missing-companion")


def _other_ranks(file: ModelFile, artifact: Artifact) -> Iterator[dict[str, Any]]:
    """Saved without collectives, each rank writes `__RANK.metadata`. The lowest rank's stands for the checkpoint."""
    folder = file.folder
    if folder is None or not _RANK_METADATA.fullmatch(file.name):
        return
    ranks = {int(found[1]): found[0] for found in map(_RANK_METADATA.fullmatch, folder.names(".metadata")) if found}
    if file.name != ranks.get(min(ranks, default=0)):
        raise FormatError("it is one rank of a distributed checkpoint")
    shards = {found[0]: int(found[1]) for found in map(_TORCH_SHARD.fullmatch, folder.names(".distcp")) if found}
    claim_if_present(folder, *shards)
    others = [f"__{rank}.metadata" for rank in range(max([0, *ranks, *shards.values()]) + 1) if rank != min(ranks)]
    claim_data(folder, dict.fromkeys(others, 1), "metadata file")
    for name in others:
        source = folder.open(name)
        if source is None or (nested := add_nested(artifact, name, source, "rank.pt")) is None:
            raise DamagedError(f"its metadata file {name} is no pickle")
        if fault := nested.fault(name):
            raise fault
        yield _fields(scanner.load(source))


def _check_chunks(tensor: Tensor, ranks: list[dict[str, Any]]) -> None:
    """No file says how many ranks there were, but the last one leaves a gap in each tensor that it had a part of."""
    chunks = [_checked(_fields(it), _Chunk) for rank in ranks for it in _checked(rank.get("chunks"), list[Any])]
    held, whole = sum(prod(chunk.sizes) for chunk in set(chunks)), prod(tensor.shape or ())
    if held < whole:
        raise DamagedError(
            f"the checkpoint lacks a rank: it has {held:,} of the {whole:,} elements of {tensor.name}",
            kind="missing-companion",
        )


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
