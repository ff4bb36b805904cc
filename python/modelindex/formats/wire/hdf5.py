"""As much of HDF5 as Keras writes: groups, the types and shapes of datasets, and attributes that are text."""

from collections.abc import Iterator
from struct import calcsize, unpack, unpack_from
from typing import Any

from modelindex._native import Source
from modelindex.errors import DamagedError

_NOWHERE = 2**64 - 1
_MAX_BLOCKS = 200_000
_DATASPACE, _LINK_INFO, _DATATYPE, _LINK, _ATTRIBUTE, _CONTINUATION, _SYMBOL_TABLE = 1, 2, 3, 6, 12, 16, 17
_INTEGER, _FLOAT, _STRING, _ENUM, _VARIABLE = 0, 1, 3, 8, 9
_SHARED, _LAYOUT = 2, 8

Messages = list[tuple[int, bytes]]


class NotListedError(Exception):
    """The file may be sound, but it is larger or laid out otherwise than any that Keras writes."""


class Hdf5:
    def __init__(self, source: Source) -> None:
        self._source, self._blocks = source, 0
        self.version = source.read(8, 1)[0]
        sizes_at, end_at, root_at = {0: (13, 40, 64), 1: (13, 44, 68)}.get(self.version, (9, 28, 36))
        if self.version > 3 or source.read(sizes_at, 2) != b"\x08\x08":
            raise NotListedError
        (end,), (self._root,) = self._numbers("Q", end_at), self._numbers("Q", root_at)
        if end > source.size:
            raise DamagedError(f"truncated: it has {source.size:,} of {end:,} bytes", kind="truncated")

    def root_names(self) -> set[str]:
        return {name for name, _ in self._children(self._messages(self._root))}

    def root_attributes(self) -> dict[str, bytes | None]:
        """The value of an attribute that is not one text is None."""
        return dict(self._attribute(body) for kind, body in self._messages(self._root) if kind == _ATTRIBUTE)

    def datasets(self) -> Iterator[tuple[str, str | None, list[int], int | None, int | None]]:
        """The path, dtype, shape, item size and offset of each. One that has several paths comes once."""
        seen, waiting = {self._root}, [("", self._root)]
        while waiting:
            path, address = waiting.pop()
            messages = self._messages(address)
            by_kind = dict(messages)
            if _DATASPACE in by_kind:
                dtype, item_size = _dtype(by_kind.get(_DATATYPE))
                yield path[1:], dtype, _shape(by_kind[_DATASPACE]), item_size, _offset(by_kind)
            for name, child in reversed(list(self._children(messages))):
                if child not in seen and child != _NOWHERE:
                    seen.add(child)
                    waiting.append((f"{path}/{name}", child))

    def _block(self, address: int, size: int, signature: bytes = b"") -> bytes:
        self._blocks += 1
        if self._blocks > _MAX_BLOCKS:
            raise NotListedError
        block = self._source.read(address, size)
        if not block.startswith(signature):
            raise DamagedError(f"its structure is corrupt at byte {address:,}")
        return block

    def _numbers(self, codes: str, address: int, signature: bytes = b"") -> tuple[Any, ...]:
        return unpack(f"<{codes}", self._block(address, calcsize(f"<{codes}"), signature))

    def _messages(self, address: int) -> Messages:
        """Those of an object's header, which may go on in other blocks."""
        lead = self._block(address, 6)
        if lead.startswith(b"OHDR"):
            flags = lead[5]
            address += 6 + (16 if flags & 0x20 else 0) + (4 if flags & 0x10 else 0)
            width = 1 << (flags & 3)
            blocks = [(address + width, int.from_bytes(self._block(address, width), "little"))]
            layout, margin = "<BHB2x" if flags & 4 else "<BHB", 4
        else:
            blocks = [(address + 16, self._numbers("8xI", address, b"\x01")[0])]
            layout, margin = "<HHB3x", 0
        messages, header_size = [], calcsize(layout)
        while blocks:
            block, at = self._block(*blocks.pop()), 0
            while at + header_size <= len(block):
                kind, size, flags = _fields(layout, block, at)
                at += header_size + size
                if kind == _CONTINUATION:
                    start, length = _fields("<QQ", block, at - size)
                    blocks.append((start + margin, length - 2 * margin))
                elif not flags & _SHARED:
                    messages.append((kind, block[at - size : at]))
                elif kind == _DATASPACE:
                    raise NotListedError
        return messages

    def _children(self, messages: Messages) -> Iterator[tuple[str, int]]:
        for kind, body in messages:
            if kind == _SYMBOL_TABLE:
                yield from self._symbols(*_fields("<QQ", body))
            elif kind == _LINK:
                yield _link(body)
            elif kind == _LINK_INFO and _fields("<Q", body, 10 if _fields("xB", body)[0] & 1 else 2)[0] != _NOWHERE:
                raise NotListedError  # The links are in a fractal heap.

    def _symbols(self, tree: int, heap: int) -> Iterator[tuple[str, int]]:
        size, start = self._numbers("8xQ8xQ", heap, b"HEAP")
        names, waiting = self._block(start, size), [tree]
        while waiting:
            node = waiting.pop()
            signature, count = self._numbers("4s2xH", node)
            if signature == b"SNOD":
                entries = self._numbers("8x" + "QQ24x" * count, node)
                for name, child in zip(entries[::2], entries[1::2], strict=True):
                    yield names[name : names.find(0, name)].decode(errors="replace"), child
            else:
                waiting += reversed(self._numbers("24x" + "8xQ" * count, node, b"TREE"))

    def _attribute(self, body: bytes) -> tuple[str, bytes | None]:
        version, *sizes = _fields("<Bx3H", body)
        at, parts = 9 if version == 3 else 8, []
        for size in sizes:
            parts.append(body[at : at + size])
            at += size + (-size % 8 if version == 1 else 0)
        name, datatype, dataspace = parts
        value = None
        if not body[1] and not _shape(dataspace):
            (kind,) = _fields("B", datatype)
            if kind & 15 == _STRING:
                value = body[at:].partition(b"\0")[0]
            elif kind & 15 == _VARIABLE:
                value = self._heap_object(*_fields("<IQI", body, at))
        return name.rstrip(b"\0").decode(errors="replace"), value

    def _heap_object(self, length: int, heap: int, wanted: int) -> bytes:
        if not length:
            return b""
        at, end = heap + 16, heap + self._numbers("8xQ", heap, b"GCOL")[0]
        while at + 16 <= end:
            index, size = self._numbers("H6xQ", at)
            if index == wanted:
                return self._block(at + 16, size)
            at += 16 + size + -size % 8
        raise DamagedError(f"its structure is corrupt at byte {heap:,}")


def _fields(layout: str, body: bytes, at: int = 0) -> tuple[Any, ...]:
    if not 0 <= at <= len(body) - calcsize(layout):
        raise DamagedError("its structure is corrupt: a message is too short")
    return unpack_from(layout, body, at)


def _link(body: bytes) -> tuple[str, int]:
    """A soft or external link leads nowhere."""
    flags, kind = _fields("xBB", body)
    is_hard = not (flags & 8 and kind)
    at = 2 + (1 if flags & 8 else 0) + (8 if flags & 4 else 0) + (1 if flags & 0x10 else 0)
    start = at + (1 << (flags & 3))
    end = start + int.from_bytes(body[at:start], "little")
    return body[start:end].decode(errors="replace"), _fields("<Q", body, end)[0] if is_hard else _NOWHERE


def _offset(messages: dict[int, bytes]) -> int | None:
    """Of a dataset that is contiguous and little-endian."""
    layout, is_little = messages.get(_LAYOUT, b""), not messages.get(_DATATYPE, b"\0\1")[1] & 1
    offset = int.from_bytes(layout[2:10], "little")
    return offset if layout[:2] in (b"\3\1", b"\4\1") and is_little and offset != _NOWHERE else None


def _shape(dataspace: bytes) -> list[int]:
    version, rank = _fields("BB", dataspace)
    return list(_fields(f"<{rank}q", dataspace, 8 if version == 1 else 4)) if rank else []


def _dtype(datatype: bytes | None) -> tuple[str | None, int | None]:
    if datatype is None:
        return None, None
    kind, flags, size = _fields("<BB2xI", datatype)
    names = {
        _INTEGER: f"{'int' if flags & 8 else 'uint'}{size * 8}",
        _FLOAT: f"float{size * 8}",
        _STRING: f"bytes{size * 8}",
        _ENUM: "bool" if b"FALSE\0" in datatype else None,
        _VARIABLE: "object",
    }
    return names.get(kind & 15, f"void{size * 8}"), size
