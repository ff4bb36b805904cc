"""One state of the warehouse: its files and their checksums."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from modelindex import _native

FORMAT_VERSION = 2
MANIFEST, CRAWLS, LEDGER, TABLES_SQL = "manifest.json", "crawls.jsonl", "ledger.bin", "tables.sql"
_BLOCK = 1 << 18
_UNSEALED = b'"crc32": "00000000"'


class Part(Struct, frozen=True, omit_defaults=True):
    """A file that never changes. Format version 1 recorded only its name."""

    name: str
    """Relative to the folder of commits."""
    size: int | None = None
    crc32: int | None = None
    columns: str | None = None
    """Of a Parquet file, with spaces between them."""
    crawls: tuple[int, int] | None = None
    """The first and the last crawl whose rows it may hold."""

    def measured(self, path: Path) -> "Part":
        size = crc32 = 0
        with path.open("rb", buffering=0) as file:
            while block := file.read(_BLOCK):
                size, crc32 = size + len(block), _native.crc32(block, crc32)
        return replace(self, size=size, crc32=crc32)

    def matches(self, path: Path) -> bool:
        return self.measured(path) == self or self.crc32 is None


Parts = dict[str, list[Part]]
"""By table."""


class Manifest(Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    crc32: str = "00000000"
    """Of the manifest's own text, with zeros here."""
    commit: int = 0
    crawl_id: int = 0
    """Of the last crawl. A compaction is a commit too."""
    log: Part | None = None
    """The table `crawls`."""
    ledger: Part | None = None
    parts: Parts = {}
    """The live rows, and those retired since the last compaction."""
    history: Parts = {}
    """The rows that compactions have set aside."""
    history_since: int = 1
    """The first crawl whose state can still be shown."""
    lost_crawls: list[int] = []
    """Later crawls whose state cannot be shown, because a part was lost."""
    roots_to_mend: list[str] = []
    """Rows below these were lost. Until each is crawled or forgotten, queries are refused."""
    keep_days: int | None = None
    """How far back compactions keep the history. None is forever."""
    roots: dict[str, dict[str, Any]] = {}
    """The options that each root was crawled with."""
    segments: int = 0
    """Commits that have added parts since the last compaction."""
    live_rows: int = 0
    retired_rows: int = 0
    etags: dict[str, str] = {}
    """In a bucket, each file's ETag when it was known to be sound. A crawl then checks it without a download."""
    sources: dict[str, str] = {}
    """For `tables.sql`, the query that reads each table's files."""

    def tables(self) -> Iterator[tuple[str, Part]]:
        return ((table, part) for parts in (self.parts, self.history) for table in parts for part in parts[table])

    def all_parts(self) -> list[Part]:
        return [*filter(None, [self.log, self.ledger]), *(part for _, part in self.tables())]

    def has_state(self, crawl_id: int) -> bool:
        return crawl_id >= self.history_since and crawl_id not in self.lost_crawls

    def has_version_1_parts(self) -> bool:
        return any(part.columns is None for _, part in self.tables())

    def files(self) -> set[str]:
        return {f"{commit_name(self.commit)}/{MANIFEST}", *(part.name for part in self.all_parts())}

    def encode(self) -> bytes:
        text = msgspec.json.format(msgspec.json.encode(replace(self, crc32="0" * 8)))
        return text.replace(_UNSEALED, b'"crc32": "%08x"' % zlib.crc32(text), 1)


class NewerFormatError(Exception):
    """Its argument is the version."""


class _Header(Struct):
    format_version: int
    crc32: str = ""


def decode(text: bytes) -> Manifest:
    """Raises ValueError if it is corrupt."""
    header = msgspec.json.decode(text, type=_Header)
    unsealed = text.replace(b'"crc32": "%s"' % header.crc32.encode(), _UNSEALED, 1)
    is_sound = header.crc32 == f"{zlib.crc32(unsealed):08x}"
    if header.format_version > FORMAT_VERSION and (is_sound or not header.crc32):
        raise NewerFormatError(header.format_version)
    if header.format_version == 1 and not header.crc32:
        return _from_version_1(msgspec.json.decode(text, type=_Version1), msgspec.json.decode(text))
    if not is_sound:
        raise ValueError("it fails its checksum")
    return msgspec.json.decode(text, type=Manifest)


class _Version1(Struct):
    commit: int
    crawl_id: int
    ledger: str | None
    parts: dict[str, list[str]]
    history: dict[str, list[str]]


def _from_version_1(old: _Version1, fields: dict[str, Any]) -> Manifest:
    def named(tables: dict[str, list[str]]) -> Parts:
        return {table: [Part(name, crawls=(1, old.crawl_id)) for name in names] for table, names in tables.items()}

    return replace(
        msgspec.convert(fields | {"ledger": None, "parts": {}, "history": {}}, Manifest),
        log=Part(f"{commit_name(old.commit)}/{CRAWLS}"),
        ledger=Part(old.ledger) if old.ledger else None,
        parts=named(old.parts),
        history=named(old.history),
    )


def commit_name(commit: int) -> str:
    return f"{commit:08}"
