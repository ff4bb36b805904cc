"""A bounds-checked flatbuffer reader that reads only the pages that it is asked about.

A field is named by its slot: its place in the schema's table, from 0. A union takes two slots, the tag and the value.
Numbers are named by `struct` codes: `B` is a u8, `i` an i32, `Q` a u64.
"""

from __future__ import annotations

from collections.abc import Sequence
from struct import Struct, unpack
from struct import error as StructError
from typing import Any, TypeVar

from modelindex._native import Source
from modelindex.errors import DamagedError, RefusedError

T = TypeVar("T")
_PAGE_BITS = 14
_PAGE_SIZE = 1 << _PAGE_BITS
_PAGE_MASK = _PAGE_SIZE - 1
_MAX_CACHED_PAGES = 2048
_MAX_VISITED_BYTES = 256 << 20
_NUMBERS = {code: Struct(f"<{code}") for code in "?bBhHiIqQfd"}
_U16, _I32, _U32 = _NUMBERS["H"], _NUMBERS["i"], _NUMBERS["I"]


def root_table(source: Source) -> Table:
    """The root of the flatbuffer that starts at the source's first byte."""
    buffer = _Buffer(source)
    return Table(buffer, buffer.number(_U32, 0))


def pick(items: Sequence[T], index: int, what: str) -> T:
    """An item by an index that the file gave."""
    if not 0 <= index < len(items):
        raise DamagedError(f"the flatbuffer is garbled: it refers to {what} {index:,} of {len(items):,}")
    return items[index]


class _Buffer:
    __slots__ = ("budget", "pages", "size", "source", "vtables")

    def __init__(self, source: Source) -> None:
        self.source = source
        self.size = source.size
        self.pages: dict[int, bytes] = {}
        self.vtables: dict[int, tuple[int, ...]] = {}
        # References may share a target, so a small file could otherwise describe endless work.
        self.budget = min(16 * self.size + (1 << 20), _MAX_VISITED_BYTES)

    def check(self, position: int, size: int) -> None:
        if position < 0 or position + size > self.size:
            raise DamagedError(
                f"the flatbuffer is cut short or garbled: it points at bytes {position:,} to {position + size:,}"
                f" of {self.size:,}",
                kind="corrupt" if position < 0 else "truncated",
            )

    def page(self, position: int) -> bytes:
        """The page around a position. It runs 8 bytes into the next, so that no number straddles two."""
        page = self.pages.get(position >> _PAGE_BITS)
        if page is None:
            if len(self.pages) >= _MAX_CACHED_PAGES:
                self.pages.clear()
            start = position & ~_PAGE_MASK
            page = self.source.read(start, min(_PAGE_SIZE + 8, self.size - start))
            self.pages[position >> _PAGE_BITS] = page
        return page

    def number(self, kind: Struct, position: int) -> Any:
        try:
            return kind.unpack_from(self.pages[position >> _PAGE_BITS], position & _PAGE_MASK)[0]
        except (KeyError, StructError):
            self.check(position, kind.size)
            return kind.unpack_from(self.page(position), position & _PAGE_MASK)[0]

    def read(self, position: int, size: int) -> bytes:
        if not size:
            return b""
        self.check(position, size)
        self.budget -= size
        if self.budget < 0:
            raise RefusedError("the flatbuffer's lists and names are too large, or refer to each other too often")
        start = position & _PAGE_MASK
        if start + size > _PAGE_SIZE:
            return self.source.read(position, size)
        return self.page(position)[start : start + size]

    def string(self, position: int) -> str:
        return self.read(position + 4, self.number(_U32, position)).decode(errors="replace")

    def vtable(self, position: int) -> tuple[int, ...]:
        count = self.number(_U16, position) // 2 - 2
        if count < 0:
            raise DamagedError(f"the flatbuffer is garbled: no field list at byte {position:,}")
        fields = self.vtables[position] = unpack(f"<{count}H", self.read(position + 4, 2 * count))
        return fields


class Table:
    """A table. An absent field reads as its default, as None, or as an empty list."""

    __slots__ = ("_buffer", "_fields", "_position")

    def __init__(self, buffer: _Buffer, position: int) -> None:
        self._buffer = buffer
        self._position = position
        vtable = position - buffer.number(_I32, position)
        self._fields = buffer.vtables.get(vtable) or buffer.vtable(vtable)

    def has(self, slot: int) -> bool:
        return slot < len(self._fields) and self._fields[slot] != 0

    def number(self, slot: int, code: str, default: int = 0) -> Any:
        fields = self._fields
        if slot < len(fields) and fields[slot]:
            return self._buffer.number(_NUMBERS[code], self._position + fields[slot])
        return default

    def boxed_number(self, slot: int, code: str) -> Any:
        """The value of a union whose member is a struct of one number."""
        target = self._target(slot)
        return self._buffer.number(_NUMBERS[code], target) if target else None

    def string(self, slot: int) -> str | None:
        target = self._target(slot)
        return self._buffer.string(target) if target else None

    def table(self, slot: int) -> Table | None:
        target = self._target(slot)
        return Table(self._buffer, target) if target else None

    def required_table(self, slot: int) -> Table:
        target = self._target(slot)
        if not target:
            raise DamagedError(f"the flatbuffer is garbled: the table at byte {self._position:,} lacks a field")
        return Table(self._buffer, target)

    def length(self, slot: int) -> int:
        """The number of items in a vector. The items are not read."""
        return self.extent(slot)[1]

    def extent(self, slot: int) -> tuple[int, int]:
        """The position and size of a vector of bytes."""
        target = self._target(slot)
        if not target:
            return 0, 0
        count = self._buffer.number(_U32, target)
        self._buffer.check(target + 4, count)
        return target + 4, count

    def blob(self, slot: int) -> Source | None:
        """A vector of bytes, in place and unread."""
        start, size = self.extent(slot)
        return self._buffer.source.slice(start, size) if start else None

    def numbers(self, slot: int, code: str) -> list[Any]:
        target = self._target(slot)
        if not target:
            return []
        count = self._buffer.number(_U32, target)
        return list(unpack(f"<{count}{code}", self._buffer.read(target + 4, count * _NUMBERS[code].size)))

    def strings(self, slot: int) -> list[str]:
        return [self._buffer.string(target) for target in self._targets(slot)]

    def tables(self, slot: int) -> list[Table]:
        buffer = self._buffer
        return [Table(buffer, target) for target in self._targets(slot)]

    def item(self, slot: int, index: int) -> Table:
        """One table of a vector, by an index that the file gave."""
        start, count = self.extent(slot)
        position = start + 4 * pick(range(count), index, "item")
        return Table(self._buffer, position + self._buffer.number(_U32, position))

    def unions(self, slot: int, only: int | None = None) -> list[tuple[int, Table]]:
        """The tag and member of each table in a vector of tables that each hold one union; or of those with one tag."""
        tagged = ((item.number(0, "B"), item) for item in self.tables(slot))
        return [(tag, item.required_table(1)) for tag, item in tagged if only is None or tag == only]

    def _target(self, slot: int) -> int:
        """Where a reference points, or 0."""
        fields = self._fields
        if slot < len(fields) and fields[slot]:
            position = self._position + fields[slot]
            offset: int = self._buffer.number(_U32, position)
            return position + offset
        return 0

    def _targets(self, slot: int) -> list[int]:
        first = self._target(slot) + 4
        return [first + 4 * index + offset for index, offset in enumerate(self.numbers(slot, "I"))]
