"""What ExecuTorch's flatbuffer files share: an identifier, segments after the flatbuffer, and tensor layouts."""

from math import prod
from typing import NamedTuple

from modelindex._native import Source, item_size
from modelindex.errors import DamagedError
from modelindex.formats.wire.flatbuffer import Table

_MAX_RANK = 64
_DTYPES = {
    **dict(enumerate(["uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"])),
    **dict(enumerate(["complex32", "complex64", "complex128", "bool", "qint8", "quint8", "qint32"], start=8)),
    **dict(enumerate(["bfloat16", "quint4x2", "quint2x4"], start=15)),
    **dict(enumerate(["bits16", "float8_e5m2", "float8_e4m3fn", "float8_e5m2fnuz", "float8_e4m3fnuz"], start=22)),
    **dict(enumerate(["uint16", "uint32", "uint64"], start=27)),
}


class Extent(NamedTuple):
    """Bytes of the file, checked to lie within it."""

    offset: int
    size: int

    @property
    def storage(self) -> str:
        """As `tensors.storage` spells it."""
        return f"@{self.offset}"


class Layout(NamedTuple):
    dtype: str | None
    shape: list[int]

    def within(self, room: Extent, what: str) -> Extent:
        """The bytes that such a tensor takes at the start of `room`."""
        size = prod(self.shape) * (item_size(self.dtype or "") or 0)
        if size > room.size:
            raise DamagedError(f"{what} needs {size:,} bytes, and {max(room.size, 0):,} are stored")
        return Extent(room.offset, size)


def read_layout(table: Table, dtype_slot: int, shape_slot: int) -> Layout:
    """The dtype is in c10's numbering, which flatbuffer lite models use too."""
    shape = table.numbers(shape_slot, "i")
    if len(shape) > _MAX_RANK or (shape and min(shape) < 0):
        raise DamagedError(f"a tensor has the impossible shape {shape[:16]}")
    return Layout(_DTYPES.get(table.number(dtype_slot, "b")), shape)


def identifier(source: Source) -> str:
    return source.read(4, 4).decode("latin-1") if source.size >= 8 else ""


def require_size(source: Source, end: int, what: str) -> None:
    if end > source.size:
        raise DamagedError(f"truncated: {what} ends at byte {end:,}, and there are {source.size:,}", kind="truncated")


def read_segments(source: Source, tables: list[Table], base: int) -> list[Extent]:
    segments = [Extent(base + table.number(0, "Q"), table.number(1, "Q")) for table in tables]
    for index, (offset, size) in enumerate(segments):
        if size and not base:
            raise DamagedError(f"segment {index} has {size:,} bytes, and no header says where segments start")
        if size:
            require_size(source, offset + size, f"segment {index}")
    return segments
