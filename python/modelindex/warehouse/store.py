"""The warehouse's folder, as a reader sees it."""

import os
from pathlib import Path

import msgspec
from msgspec import Struct

from modelindex.errors import WarehouseError
from modelindex.paths import PathLike, is_utf8, shown
from modelindex.schema import Crawl

FORMAT_VERSION = 1
MANIFEST, CRAWLS, LEDGER = "manifest.json", "crawls.jsonl", "ledger.bin"

Parts = dict[str, list[str]]
"""Each table's files, relative to the folder of commits."""


class _Versioned(Struct):
    format_version: int


class Manifest(Struct, kw_only=True):
    """One state of the warehouse."""

    format_version: int = FORMAT_VERSION
    commit: int = 0
    crawl_id: int = 0
    """Of the last crawl. A compaction is a commit too."""
    ledger: str | None = None
    parts: Parts = {}
    """The live rows, and those retired since the last compaction."""
    history: Parts = {}
    """The rows that compactions have set aside."""
    history_since: int = 1
    """The first crawl whose state can still be shown."""
    keep_days: int | None = None
    """How far back compactions keep the history. None is forever."""
    segments: int = 0
    """Commits that have added parts since the last compaction."""
    live_rows: int = 0
    retired_rows: int = 0

    def files(self) -> set[str]:
        own = {f"{commit_name(self.commit)}/{name}" for name in (MANIFEST, CRAWLS)}
        return own.union(filter(None, [self.ledger]), *self.parts.values(), *self.history.values())


def commit_name(commit: int) -> str:
    return f"{commit:08}"


class Store:
    def __init__(self, folder: PathLike | None = None) -> None:
        self.folder = Path(folder or os.environ.get("MODELINDEX_WAREHOUSE") or "warehouse").expanduser().absolute()
        if not is_utf8(self.folder):
            raise WarehouseError(f"DuckDB cannot open {shown(self.folder)}, which is not UTF-8: choose another with -w")
        self.commits = self.folder / "commits"

    def commit_numbers(self) -> list[int]:
        """Oldest first."""
        try:
            names = os.listdir(self.commits)  # noqa: PTH208 (no Path for each name)
        except FileNotFoundError:
            return []
        except OSError as error:
            raise WarehouseError(f"cannot open the warehouse {self.folder}: {error.strerror}") from None
        return sorted(int(name) for name in names if len(name) == 8 and name.isascii() and name.isdigit())

    def manifest(self, commit: int | None = None) -> Manifest | None:
        """By default the newest; None before the first crawl."""
        commit = commit or max(self.commit_numbers(), default=0)
        if not commit:
            return None
        text = self.read(f"{commit_name(commit)}/{MANIFEST}")
        try:
            version = msgspec.json.decode(text, type=_Versioned).format_version
            if version > FORMAT_VERSION:
                raise WarehouseError(
                    f"the warehouse {self.folder} has format version {version}, and this modelindex reads up to"
                    f" {FORMAT_VERSION}: upgrade modelindex"
                )
            return msgspec.json.decode(text, type=Manifest)
        except msgspec.DecodeError as error:
            raise self.damaged(f"the manifest of commit {commit} is garbled ({error})") from None

    def require_manifest(self) -> Manifest:
        manifest = self.manifest()
        if manifest is None:
            raise WarehouseError(
                f"there is no warehouse in {self.folder}: run `modelindex crawl FOLDER` first, or name one with -w"
            )
        return manifest

    def crawls(self, manifest: Manifest) -> list[Crawl]:
        try:
            return msgspec.json.Decoder(Crawl).decode_lines(self.crawl_log(manifest))
        except msgspec.DecodeError as error:
            raise self.damaged(f"its list of crawls is garbled ({error})") from None

    def crawl_log(self, manifest: Manifest) -> bytes:
        return self.read(f"{commit_name(manifest.commit)}/{CRAWLS}") if manifest.commit else b""

    def read(self, name: str) -> bytes:
        try:
            return (self.commits / name).read_bytes()
        except FileNotFoundError:
            raise self.damaged(f"commits/{name} is missing") from None
        except OSError as error:
            raise WarehouseError(f"cannot read {self.commits / name}: {error.strerror}") from None

    def damaged(self, cause: str) -> WarehouseError:
        return WarehouseError(
            f"the warehouse {self.folder} is damaged: {cause}. Restore the folder from a copy, or crawl into a new one"
        )
