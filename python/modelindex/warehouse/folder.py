"""A warehouse on a disk or on NFS. One rename of a draft's folder publishes all of a commit or none."""

import errno
import fcntl
import os
import re
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from modelindex.errors import BusyError, WarehouseError
from modelindex.paths import is_utf8, shown
from modelindex.warehouse import backend
from modelindex.warehouse.manifest import MANIFEST, TABLES_SQL, Part, commit_name

_DRAFT = re.compile(r"draft-([0-9a-f]{8})-[0-9a-f]{16}")


class FolderBackend:
    def __init__(self, folder: Path) -> None:
        if not is_utf8(folder):
            raise WarehouseError(f"DuckDB cannot open {shown(folder)}, which is not UTF-8: choose another with -w")
        self.name, self.folder, self.commits = str(folder), folder, folder / "commits"

    def folders(self) -> list[str]:
        return self.files("")

    def files(self, folder: str) -> list[str]:
        try:
            return os.listdir(self.commits / folder)  # noqa: PTH208 (no Path for each name)
        except FileNotFoundError:
            return []

    def modified(self, folder: str) -> float:
        manifest = self.commits / folder / MANIFEST
        return (manifest if manifest.exists() else manifest.parent).stat().st_mtime

    def etag(self, name: str) -> None:
        """A flipped bit on a disk changes no time or size."""

    def read(self, name: str) -> bytes:
        return (self.commits / name).read_bytes()

    def verified(self, part: Part) -> Path | None:
        return path if part.matches(path := self.commits / part.name) else None

    @contextmanager
    def writing(self) -> Iterator[None]:
        self.commits.mkdir(parents=True, exist_ok=True)
        with (self.folder / "lock").open("ab") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise BusyError(f"another crawl is writing to {self.folder}: wait until it is done") from None
            try:
                self._remove_abandoned()
                yield
            except BaseException:
                # Ctrl-C may strike as a draft is made or removed, where its own transaction cannot clean up.
                self._remove_abandoned()
                raise

    def new_draft(self) -> Path:
        folder = self._draft_name()
        folder.mkdir()
        return folder

    def folder_for(self, commit: int) -> str:
        return commit_name(commit)

    def stage(self, draft: Path, folder: str) -> None:
        _sync(*draft.iterdir())

    def publish(self, draft: Path, commit: int, manifest: bytes) -> bool:
        (draft / MANIFEST).write_bytes(manifest)
        _sync(draft / MANIFEST, draft)
        try:
            # A lock on NFS may be local to a host, but no folder is ever renamed onto one that has files.
            draft.rename(self.commits / commit_name(commit))
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
            return False
        _sync(self.commits)
        return True

    def remove(self, files: dict[str, list[str]]) -> None:
        for folder, names in files.items():
            with suppress(OSError):
                for name in names:
                    (self.commits / folder / name).unlink()
                (self.commits / folder).rmdir()

    def read_script(self) -> bytes:
        path = self.folder / TABLES_SQL
        return path.read_bytes() if path.exists() else b""

    def write_script(self, script: bytes, draft: Path) -> None:
        (draft / TABLES_SQL).write_bytes(script)
        (draft / TABLES_SQL).replace(self.folder / TABLES_SQL)

    def _remove_abandoned(self) -> None:
        """The drafts of killed crawls. The lock proves that of this host's; another host's must be days old."""
        for draft in filter(None, map(_DRAFT.fullmatch, self.folders())):
            folder = self.commits / draft[0]
            with suppress(OSError):
                if draft[1] == _host() or time.time() - folder.stat().st_mtime > backend.GRACE_SECONDS:
                    # If its writer is alive after all, it now fails to commit, rather than commit some of its files.
                    name = folder.rename(self._draft_name()).name
                    self.remove({name: list(filter(backend.is_own, self.files(name)))})

    def _draft_name(self) -> Path:
        return self.commits / f"draft-{_host()}-{os.urandom(8).hex()}"


def _host() -> str:
    return f"{zlib.crc32(os.fsencode(os.uname().nodename)):08x}"


def _sync(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
