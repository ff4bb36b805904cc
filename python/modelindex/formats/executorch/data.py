"""A .ptd, in both table layouts, and the search for those that hold a program's external keys."""

from contextlib import suppress
from dataclasses import dataclass, field
from struct import Struct
from typing import NamedTuple

from modelindex._native import Source
from modelindex.errors import DamagedError, RefusedError, UnreadableError
from modelindex.formats.executorch.companions import nearest, stem
from modelindex.formats.executorch.container import (
    Extent,
    Layout,
    identifier,
    read_layout,
    read_segments,
    require_size,
)
from modelindex.formats.wire.flatbuffer import pick, root_table
from modelindex.storage.folder import Folder

IDENTIFIER = "FT01"
_HEADER = Struct("<8x4s4xQQQ8x")
_DEFAULT_NAME = "_default_external_constant.ptd"


class Entry(NamedTuple):
    layout: Layout | None
    """A delegate's data has none."""
    data: Extent


class DataFile:
    def __init__(self, source: Source) -> None:
        require_size(source, _HEADER.size, "the header")
        magic, offset, size, base = _HEADER.unpack(source.read(0, _HEADER.size))
        if (identifier(source), magic) != (IDENTIFIER, b"FH01"):
            raise DamagedError("the .ptd's header is corrupt")
        require_size(source, offset + size, "the table of contents")
        root = root_table(source)
        self.old_layout = root.has(3)
        segments = read_segments(source, root.tables(3 if self.old_layout else 1), base)
        self.entries: dict[str, Entry] = {}
        for item in root.tables(4 if self.old_layout else 2):
            layout = None if self.old_layout else item.table(2)
            segment = pick(segments, item.number(1, "I"), "segment")
            self._add(item.string(0) or "", read_layout(layout, 0, 1) if layout else None, segment)
        for item in root.tables(2) if self.old_layout else ():
            segment, start = pick(segments, item.number(4, "I"), "segment"), item.number(5, "Q")
            self._add(
                item.string(0) or "", read_layout(item, 1, 2), Extent(segment.offset + start, segment.size - start)
            )

    def _add(self, key: str, layout: Layout | None, data: Extent) -> None:
        if layout:
            data = layout.within(data, f"the tensor {key}")
        self.entries[key] = Entry(layout, data)


@dataclass
class Coverage:
    """How far the .ptd files beside a program hold its external keys."""

    missing: dict[str, Layout | None]
    files: dict[str, DataFile] = field(default_factory=dict)

    def fitting(self, data: DataFile) -> list[str]:
        """The missing keys that a file holds, with the right dtype and shape."""
        return [
            key
            for key, layout in self.missing.items()
            if (entry := data.entries.get(key)) and (not layout or entry.layout in (None, layout))
        ]

    def take(self, name: str, data: DataFile) -> None:
        self.files[name] = data
        for key in self.fitting(data):
            del self.missing[key]

    def can_join(self, data: DataFile) -> bool:
        """The runtime refuses a set of files in which a key comes twice."""
        return all(data.entries.keys().isdisjoint(taken.entries) for taken in self.files.values())


def find_data(needed: dict[str, Layout | None], folder: Folder, program_name: str) -> Coverage:
    """A program does not name its files. Its namesake is taken first, then whichever holds most of what is missing."""
    coverage = Coverage(dict(needed))
    unreadable: list[UnreadableError] = []

    def read(names: list[str]) -> dict[str, DataFile]:
        found = {}
        for name in names:
            try:
                with suppress(DamagedError, RefusedError):  # its own row says so
                    if source := folder.open(name):
                        found[name] = DataFile(source)
            except UnreadableError as error:
                unreadable.append(error)
        return found

    namesake = f"{stem(program_name)}.ptd"
    for name, data in read([namesake]).items():
        coverage.take(name, data)
    others = read([_DEFAULT_NAME, *nearest(folder.names(".ptd"), namesake)]) if coverage.missing else {}
    while useful := {name: count for name, data in others.items() if (count := _gain(coverage, data))}:
        best = max(useful, key=useful.__getitem__)
        coverage.take(best, others.pop(best))
    if coverage.missing and unreadable:
        raise UnreadableError(f"a .ptd that may hold its weights cannot be read: {unreadable[0]}")
    return coverage


def _gain(coverage: Coverage, data: DataFile) -> int:
    return len(coverage.fitting(data)) if coverage.can_join(data) else 0
