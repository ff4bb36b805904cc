"""What the commit protocol needs of a place that holds a warehouse: a folder, or a prefix in a bucket."""

import re
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from modelindex.warehouse.manifest import CRAWLS, LEDGER, MANIFEST, TABLES_SQL, Part

GRACE_SECONDS = 3 * 24 * 3600
"""How long a connection's snapshot stays readable after a commit has replaced it."""

_PART = re.compile(r"[a-z_]+\.(\d+|history)\.parquet")


def is_own(file: str) -> bool:
    """Only names that modelindex itself gives are ever deleted."""
    return file in (MANIFEST, CRAWLS, LEDGER, TABLES_SQL) or _PART.fullmatch(file) is not None


class Backend(Protocol):
    """A name is `FOLDER/FILE` below `commits`. Failures are OSErrors."""

    name: str
    """The path or URL of the warehouse."""

    def folders(self) -> list[str]: ...

    def files(self, folder: str) -> list[str]: ...

    def modified(self, folder: str) -> float:
        """When a commit was made."""

    def etag(self, name: str) -> str | None:
        """What changes whenever the file's bytes do, if there is such a thing."""

    def read(self, name: str) -> bytes: ...

    def verified(self, part: Part) -> Path | None:
        """A local file with its bytes, or None if they fail its checksum."""

    def writing(self) -> AbstractContextManager[None]:
        """Held around all that follows."""

    def new_draft(self) -> Path:
        """An empty local folder."""

    def folder_for(self, commit: int) -> str:
        """Where a draft's files will be, if it becomes that commit."""

    def stage(self, draft: Path, folder: str) -> None:
        """Make the draft's files durable."""

    def publish(self, draft: Path, commit: int, manifest: bytes) -> bool:
        """The one atomic step. False if the number is taken."""

    def remove(self, files: dict[str, list[str]]) -> None:
        """By folder, as far as it is allowed. A folder goes with its last file."""

    def read_script(self) -> bytes:
        """`tables.sql`; empty if there is none."""

    def write_script(self, script: bytes, draft: Path) -> None: ...
