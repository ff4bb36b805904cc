"""What `paddle.save` writes with `use_binary_format`, and Paddle's distributed checkpoints."""

from typing import Any

import msgspec

from modelindex.errors import DamagedError
from modelindex.formats import scan as scanner
from modelindex.formats.facts import add_nested, claim_data
from modelindex.formats.paddle.stream import read_lone_record
from modelindex.schema import Artifact, Tensor
from modelindex.storage.folder import ModelFile
from modelindex.stubs import Object
from modelindex.text import some


class _Piece(msgspec.Struct):
    global_offset: list[int]
    local_shape: list[int]
    dtype: str | None = None
    global_shape: list[int] | None = None


def decode_tensor(file: ModelFile, artifact: Artifact) -> None:
    artifact.format = "paddle_checkpoint"
    artifact.note("layout", "binary")
    array = read_lone_record(file.source)
    artifact.tensors = [Tensor(None, array.dtype, list(array.shape), storage=array.storage)]


def decode_distributed(file: ModelFile, artifact: Artifact) -> None:
    """`0.metadata` has each tensor's pieces, and the shard that holds each. It gives no sizes, so shards are read."""
    checkpoint = _state(scanner.load(file.source))
    held: dict[str, set[str]] = {}
    try:
        for name, pieces in msgspec.convert(checkpoint.get("state_dict_metadata"), dict[str, list[Any]]).items():
            artifact.tensors.append(_tensor(name, [msgspec.convert(_state(piece), _Piece) for piece in pieces]))
        for index, holder in msgspec.convert(checkpoint.get("storage_metadata") or {}, dict[Any, str]).items():
            held.setdefault(holder, set()).add(str(_state(index).get("tensor_key")))
    except ValueError:
        raise DamagedError("its pickle is not laid out as a checkpoint's metadata") from None
    artifact.note("shard_count", len(held))
    if file.folder is None:
        return
    claim_data(file.folder, dict.fromkeys(held, 1), "shard")
    for name, needed in sorted(held.items()):
        source = file.folder.open(name)
        shard = None if source is None else add_nested(artifact, name, source, "shard.pdparams")
        if source is None or shard is None:
            raise DamagedError(f"its shard {name} is gone")
        if shard.format == "safetensors":
            shard = scanner.read_safetensors(source)
        if fault := shard.fault(f"its shard {name}"):
            raise fault
        # Under pickle protocols below 4, a large array is stored in slices called `name@@.0`.
        if lacking := needed - {str(tensor.name).partition("@@.")[0] for tensor in shard.tensors}:
            raise DamagedError(f"its shard {name} lacks the tensor {some(sorted(lacking), 1)}", kind="wrong-companion")


def _state(value: object) -> dict[str, Any]:
    return value.state if isinstance(value, Object) and isinstance(value.state, dict) else {}


def _tensor(name: str, pieces: list[_Piece]) -> Tensor:
    """Before Paddle 3.2 the whole shape was not stored, and is where the pieces end."""
    if not pieces:
        return Tensor(name, None, None)
    ends = ([start + size for start, size in zip(it.global_offset, it.local_shape, strict=False)] for it in pieces)
    return Tensor(name, pieces[0].dtype, pieces[0].global_shape or [max(axis) for axis in zip(*ends, strict=True)])
