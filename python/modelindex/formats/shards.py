"""Models in several files: `model-00001-of-00003.safetensors`, and the index that says which tensor is where."""

import re
from collections.abc import Collection, Iterable

import msgspec

from modelindex._native import Source, has_model_suffix
from modelindex.errors import DamagedError, FormatError
from modelindex.schema import Artifact
from modelindex.storage.folder import Folder, ModelFile
from modelindex.text import some

_NUMBERED = re.compile(r"(?P<stem>.+)-(?P<number>\d{5})-of-(?P<count>\d{5,6})(?P<variant>\.[^.]+)?\.(?P<suffix>\w+)")
_USUAL_INDEX = "model.safetensors.index.json"


class _Index(msgspec.Struct):
    weight_map: dict[str, str]


def decode_index(file: ModelFile, artifact: Artifact) -> None:
    """An index is no model. It stands for one that is incomplete, unless a shard claims it and says so itself."""
    artifact.format = "safetensors" if ".safetensors." in file.name else "torch_checkpoint"
    artifact.framework = None if artifact.format == "safetensors" else "torch"
    try:
        places = _places(file.source)
    except msgspec.ValidationError:
        raise FormatError("it is no shard index") from None
    except ValueError:
        raise DamagedError("the shard index is cut short or garbled: it is not JSON") from None
    if file.folder is not None:
        shards, weights = set(places.values()), set(filter(has_model_suffix, file.folder.names()))
        # A download of `*.json` and `*.safetensors` brings along the index of the same weights as pickles.
        if shards & weights or not weights:
            _require(file.folder, shards)
    raise FormatError("it is a shard index")


def check_against_index(file: ModelFile, artifact: Artifact, tensors: Collection[str]) -> None:
    """Hold a safetensors file against the index that lists it, or else against the number in its name."""
    if file.folder is None:
        return
    for name in _index_names(file.name):
        source = file.folder.open(name)
        try:
            places = {} if source is None else _places(source)
        except ValueError:
            continue  # The index is a damaged artifact of its own.
        shards = set(places.values())
        if file.name in shards:
            file.folder.claim(name)
            artifact.note("shard_index", name)
            artifact.note("shard_count", len(shards))
            if lacking := {tensor for tensor, shard in places.items() if shard == file.name}.difference(tensors):
                raise DamagedError(
                    f"it lacks the tensor {some(sorted(lacking), 1)}, which {name} places in it", kind="wrong-companion"
                )
            _require(file.folder, shards)
            return
    check_numbering(file, artifact)


def check_numbering(file: ModelFile, artifact: Artifact) -> None:
    """A file that is called one of three needs the other two."""
    parts = _NUMBERED.fullmatch(file.name)
    if parts is None or file.folder is None:
        return
    before, after, count = file.name[: parts.start("number")], file.name[parts.end("number") :], int(parts["count"])
    artifact.note("shard_count", count)
    # A few writers count from 0.
    first = int(file.folder.open(f"{before}00000{after}") is None)
    _require(file.folder, (f"{before}{number:05}{after}" for number in range(first, first + count)))


def _index_names(name: str) -> Iterable[str]:
    parts = _NUMBERED.fullmatch(name)
    stem, variant = (parts["stem"], parts["variant"] or "") if parts else ("model", "")
    return dict.fromkeys(
        [f"{stem}.safetensors.index{variant}.json", f"{stem}{variant}.safetensors.index.json", _USUAL_INDEX]
    )


def _places(index: Source) -> dict[str, str]:
    return msgspec.json.decode(index.read(), type=_Index).weight_map


def _require(folder: Folder, shards: Iterable[str]) -> None:
    """One listing answers for all the shards, where opening each from each would cost their number squared."""
    missing = set(shards)
    for suffix in {name[name.rfind(".") :] for name in missing}:
        missing.difference_update(folder.names(suffix))
    if missing := {name for name in missing if "/" not in name or folder.open(name) is None}:
        raise DamagedError(
            f"the model is incomplete: its shard {some(sorted(missing), 1)} is missing", kind="missing-companion"
        )
