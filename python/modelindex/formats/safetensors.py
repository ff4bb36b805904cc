"""safetensors: a u64, that many bytes of JSON, and then the tensors end to end."""

from math import prod
from typing import Annotated

import msgspec

from modelindex.errors import DamagedError, RefusedError
from modelindex.formats.facts import MAX_RANK, MAX_TENSORS, add_property
from modelindex.formats.shards import check_against_index
from modelindex.schema import Artifact, Tensor
from modelindex.storage.folder import ModelFile

_DTYPES = {
    "BOOL": ("bool", 8),
    "BF16": ("bfloat16", 16),
    "C64": ("complex64", 64),
    "F4": ("float4_e2m1fn", 4),
    "F6_E2M3": ("float6_e2m3fn", 6),
    "F6_E3M2": ("float6_e3m2fn", 6),
    "F8_E4M3": ("float8_e4m3fn", 8),
    "F8_E4M3FNUZ": ("float8_e4m3fnuz", 8),
    "F8_E5M2": ("float8_e5m2", 8),
    "F8_E5M2FNUZ": ("float8_e5m2fnuz", 8),
    "F8_E8M0": ("float8_e8m0fnu", 8),
    **{f"F{bits}": (f"float{bits}", bits) for bits in (16, 32, 64)},
    **{f"I{bits}": (f"int{bits}", bits) for bits in (8, 16, 32, 64)},
    **{f"U{bits}": (f"uint{bits}", bits) for bits in (8, 16, 32, 64)},
}
_FRAMEWORKS = {"pt": "torch", "tf": "tensorflow", "np": "numpy", "flax": "flax", "mlx": "mlx", "pd": "paddle"}
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


class _Entry(msgspec.Struct):
    dtype: str
    shape: Annotated[list[_Count], msgspec.Meta(max_length=MAX_RANK)]
    data_offsets: tuple[_Count, _Count]


_HEADER = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ENTRY = msgspec.json.Decoder(_Entry)
_PROPERTIES = msgspec.json.Decoder(dict[str, str] | None)


def decode(file: ModelFile, artifact: Artifact) -> None:
    header_size = int.from_bytes(file.source.read(0, 8), "little")
    try:
        header = _HEADER.decode(file.source.read(8, header_size))
        properties = _PROPERTIES.decode(header.pop("__metadata__", b"null")) or {}
        if len(header) > MAX_TENSORS:
            raise RefusedError(f"it names more than {MAX_TENSORS:,} tensors")
        entries = {name: _ENTRY.decode(entry) for name, entry in header.items()}
    except ValueError:
        raise DamagedError("its header is garbled: it is not a JSON table of tensors") from None
    artifact.framework = _FRAMEWORKS.get(properties.get("format", ""))
    for key, value in properties.items():
        add_property(artifact, f"safetensors.{key}", value)
    artifact.tensors = [_tensor(name, entry) for name, entry in entries.items()]
    starts = (8 + header_size + entry.data_offsets[0] for entry in entries.values())
    file.extents = list(zip(starts, artifact.tensors, strict=True))
    try:
        check_against_index(file, artifact, entries)
    finally:
        # The file's own fault comes first, but must not keep it from claiming its index.
        _check_coverage(entries, file.source.size - 8 - header_size)


def _tensor(name: str, entry: _Entry) -> Tensor:
    size = entry.data_offsets[1] - entry.data_offsets[0]
    if entry.dtype not in _DTYPES:
        raise DamagedError(f"tensor {name} has the dtype {entry.dtype[:40]}, which safetensors 0.8 refuses as unknown")
    dtype, bits = _DTYPES[entry.dtype]
    if prod(entry.shape) * bits != size * 8:
        raise DamagedError(f"tensor {name}: its shape {entry.shape} does not fit its {size:,} bytes")
    return Tensor(name, dtype, entry.shape, size_bytes=size)


def _check_coverage(entries: dict[str, _Entry], data_size: int) -> None:
    """The library loads only a file whose tensors cover its data exactly."""
    covered = 0
    for (start, end), name in sorted((entry.data_offsets, name) for name, entry in entries.items()):
        if start != covered:
            raise DamagedError(f"tensor {name} does not start where the one before it ends")
        covered = end
    if covered > data_size:
        raise DamagedError(f"cut short: its tensors need {covered:,} bytes, and it has {data_size:,}", kind="truncated")
    if covered < data_size:
        raise DamagedError(f"{data_size - covered:,} bytes follow its last tensor")
