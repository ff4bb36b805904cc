"""Paddle's tensor stream: records with no names, count or index, to the end of a file. Values are stepped over."""

import math
import struct
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from modelindex._native import Source, item_size
from modelindex.errors import DamagedError, FormatError
from modelindex.formats.paddle.codes import DTYPES, SCHEMA
from modelindex.formats.paddle.ir import Program, Variable
from modelindex.formats.wire.protobuf import varint
from modelindex.stubs import Array

_PREAMBLE = struct.Struct("<IQ")  # version, and the count of LoD levels or of selected rows
_TENSOR = struct.Struct("<Ii")  # version, and the length of the description
_COUNT = struct.Struct("<Q")
_MOST_LOD_LEVELS = 64
_LONGEST_DESCRIPTION = 1024
_HEAD_BYTES = 16
_CODES = {dtype: code for code, dtype in DTYPES.items()}


@dataclass(eq=False)
class Record(Array):
    head: bytes = b""
    """Its first bytes, which are read along with its description."""


def read_stream(source: Source, name: str, program: Program, variables: Sequence[Variable]) -> dict[str, Array]:
    """The tensors of a file, which must hold exactly these variables, in this order."""
    arrays, offset, size = dict[str, Array](), 0, source.size
    for count, variable in enumerate(variables):
        if offset == size:
            raise DamagedError(
                f"{name} holds {count} tensors, but the program needs {len(variables)} from it", kind="wrong-companion"
            )
        try:
            if variable.kind == "vocab":
                offset = _skip_vocabulary(source, offset)
                continue
            array, offset = _read_record(source, offset, variable.kind)
        except DamagedError:
            raise _fault(source, name, offset, variable) from None
        check_fit(program, variable, array, name)
        arrays[variable.name] = array
    if offset != size:
        raise DamagedError(
            f"{name} has {size - offset:,} bytes after the {len(variables)} tensors that the program needs",
            kind="wrong-companion",
        )
    return arrays


def read_lone_record(source: Source) -> Array:
    """A file of one tensor, which does not say whether it is dense or a table of selected rows."""
    for kind in ("tensor", "selected_rows"):
        with suppress(DamagedError):
            array, end = _read_record(source, 0, kind)
            if end < source.size and starts_as_stream(source.slice(end)):
                raise FormatError("it holds a program's combined parameters")
            return array
    raise _fault(source, "the file", 0, Variable("its tensor"))


def starts_as_stream(source: Source) -> bool:
    head = source.read(0, min(source.size, 21))
    return head[:16] == bytes(16) and head[20:] == b"\x08"


def check_fit(program: Program, variable: Variable, array: Array, file_name: str) -> None:
    """Paddle's loaders skip this check, and run with whatever they find."""
    shape = list(array.shape)
    if array.dtype == variable.dtype and shape == variable.shape:
        return
    # `convert_weight_to_fp16` leaves the program as it is.
    is_halved = (variable.dtype, array.dtype) == ("float32", "float16")
    fits = (is_halved or variable.dtype in (None, array.dtype)) and _shape_fits(variable, shape)
    if not (fits or (_fits_once_quantized(variable, array) and program.is_quantized)):
        raise DamagedError(
            f"{file_name} does not fit the program: it stores {variable.name} as {array.dtype} {shape}, "
            f"but the program declares {variable.dtype} {variable.shape}",
            kind="wrong-companion",
        )


def encode_record(array: Array) -> bytes:
    if array.data is None or array.dtype not in _CODES:
        raise FormatError(f"a tensor of {array.dtype} cannot be written as Paddle parameters")
    description = bytes([8, _CODES[array.dtype]]) + b"".join(b"\x10" + varint(size) for size in array.shape)
    as_stored = Array("ndarray", "uint16" if array.dtype == "bfloat16" else array.dtype, array.shape)
    as_stored.strides, as_stored.big_endian, as_stored.data = array.strides, array.big_endian, array.data
    return _PREAMBLE.pack(0, 0) + _TENSOR.pack(0, len(description)) + description + as_stored.numpy().tobytes()


def _fits_once_quantized(variable: Variable, array: Array) -> bool:
    """Paddle's quantizers store floats as integers, and scales of shape [n] as [1, n], and declare neither."""
    as_integers = array.dtype in ("int8", "int16") and "float" in str(variable.dtype)
    declared, stored = ([size for size in shape if size != 1] for shape in (variable.shape or (), array.shape))
    return declared == stored and (as_integers or array.dtype == variable.dtype)


def _shape_fits(variable: Variable, stored: list[int]) -> bool:
    declared = variable.shape
    if declared is None or (declared in ([], [1]) and stored in ([], [1])):  # scalars were [1] before Paddle 2.5
        return True
    if variable.kind == "selected_rows":  # only some of the rows are stored
        declared = [-1, *declared[1:]]
    return len(declared) == len(stored) and all(want in (-1, got) for want, got in zip(declared, stored, strict=True))


def _read_record(source: Source, offset: int, kind: str) -> tuple[Array, int]:
    version, count = _PREAMBLE.unpack(source.read(offset, _PREAMBLE.size))
    offset += _PREAMBLE.size
    if kind == "selected_rows":
        offset = _advance(source, offset, 8 * count + 8)  # the rows' numbers, and the full height
    elif count > _MOST_LOD_LEVELS:
        raise DamagedError("too many LoD levels")
    else:
        for _ in range(count):
            offset = _advance(source, offset, _COUNT.size + _count(source, offset))
    tensor_version, length = _TENSOR.unpack(source.read(offset, _TENSOR.size))
    if version or tensor_version or not 0 < length <= _LONGEST_DESCRIPTION:
        raise DamagedError("no tensor header")
    start = _advance(source, offset, _TENSOR.size + length)
    found = source.read(start - length, length + min(_HEAD_BYTES, source.size - start))
    dtype, shape, size = _describe(found[:length])
    storage, data = f"@{start}" if size else None, source.slice(start, size)
    return Record("tensor", dtype, shape, storage=storage, data=data, head=found[length:]), start + size


@lru_cache(maxsize=4096)
def _describe(description: bytes) -> tuple[str, tuple[int, ...], int]:
    tensor = SCHEMA.parse("Tensor", description, "a tensor's description")
    dtype, shape = DTYPES.get(tensor.dtype), tuple(tensor.dims)
    if dtype is None or min(shape, default=0) < 0:
        raise DamagedError("no tensor description")
    return dtype, shape, math.prod(shape) * (item_size(dtype) or 1)


def _skip_vocabulary(source: Source, offset: int) -> int:
    """A tokenizer's table: a count, then each token's length, text and 32-bit id."""
    entries = _count(source, offset)
    offset += _COUNT.size
    _advance(source, offset, 12 * entries)
    for _ in range(entries):
        offset = _advance(source, offset, _COUNT.size + _count(source, offset) + 4)
    return offset


def _count(source: Source, offset: int) -> int:
    return int.from_bytes(source.read(offset, _COUNT.size), "little")


def _advance(source: Source, offset: int, size: int) -> int:
    if offset + size > source.size:
        raise DamagedError("past the end")
    return offset + size


def _fault(source: Source, name: str, offset: int, variable: Variable) -> DamagedError:
    head = source.read(offset, min(source.size - offset, 32))
    if head.startswith(b"version https://git-lfs"):
        return DamagedError(
            f"{name} is a Git LFS pointer, not the weights: fetch them with `git lfs pull`", kind="lfs-pointer"
        )
    if variable.kind != "tensor":
        return DamagedError(f"{name} is truncated or corrupt within {variable.name}")
    if not any(head[:16]) and (len(head) < 21 or head[20] == 8):
        return DamagedError(
            f"{name} is truncated: it ends at byte {source.size:,}, within {variable.name}", kind="truncated"
        )
    return DamagedError(
        f"{name} is corrupt, or no Paddle weights file: {variable.name} should start at byte {offset:,}"
    )
