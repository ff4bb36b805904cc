"""Local copies of objects that never change.

Each user has a private folder. A process reads through hard links in a folder of its own there, so trimming the cache
takes no file from under a query.
"""

import atexit
import fcntl
import hashlib
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from modelindex.errors import UsageError

MOST_BYTES = 2 << 30
_LEAST_BYTES_A_FILE = 256 << 10
"""Bounds the number of files."""


def open_cache(hold_seconds: float) -> "Cache":
    parent = Path(os.environ.get("MODELINDEX_CACHE") or tempfile.gettempdir()).expanduser().absolute()
    return _of_process(os.getpid(), parent / f"modelindex-cache-{os.geteuid()}", hold_seconds)


@cache
def _of_process(_pid: int, folder: Path, hold_seconds: float) -> "Cache":
    try:
        return Cache(folder, hold_seconds)
    except OSError as error:
        raise UsageError(f"cannot keep a cache in {folder}: {error.strerror}; set MODELINDEX_CACHE") from None


class Cache:
    """Threads may share it. A file stays readable for `hold_seconds` after this process last asked for it."""

    def __init__(self, folder: Path, hold_seconds: float) -> None:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        found = folder.lstat()
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o022:
            raise UsageError(f"the cache {folder} is not this user's alone: delete it, or set MODELINDEX_CACHE")
        self._folder, self._hold_seconds, self._added = folder, hold_seconds, 0
        with _locked(folder / "lock"):
            self.own = Path(tempfile.mkdtemp(prefix="process-", dir=folder))
            """For this process's files. It is deleted at exit, or after a kill by the next process."""
            fcntl.flock(os.open(self.own / "lock", os.O_RDWR | os.O_CREAT, 0o600), fcntl.LOCK_EX)
        self.trim()
        atexit.register(self._close, os.getpid())

    def get(self, key: str, download: Callable[[Path], None], is_sound: Callable[[Path], bool]) -> Path | None:
        """None if even a new download is not sound."""
        shared, held = self._paths(key)
        with suppress(FileNotFoundError):
            with suppress(FileExistsError):
                held.hardlink_to(shared)
            if is_sound(held):
                os.utime(held)
                return held
        self.own.mkdir(0o700, parents=True, exist_ok=True)  # temporary folders get cleaned under long-lived processes
        draft = self.own / f"download-{os.urandom(8).hex()}"
        try:
            download(draft)
            if not is_sound(draft):
                return None
            self.add(key, draft)
            draft.replace(held)
        finally:
            draft.unlink(missing_ok=True)
        return held

    def add(self, key: str, file: Path) -> None:
        """The file must lie below `own`, and never change."""
        link = self.own / f"link-{os.urandom(8).hex()}"
        link.hardlink_to(file)
        link.replace(self._paths(key)[0])
        self._added += max(file.stat().st_size, _LEAST_BYTES_A_FILE)
        if self._added > MOST_BYTES // 16:
            self.trim()

    def trim(self) -> None:
        """Delete what dead processes left, and the files beyond the limit that were used longest ago."""
        with _locked(self._folder / "lock"):
            self._added = total = 0
            for folder in set(self._folder.glob("process-*")) - {self.own}:
                with suppress(OSError), _locked(folder / "lock", fcntl.LOCK_NB):
                    shutil.rmtree(folder)
            for used, _, path in _by_last_use(self.own):
                if time.time() - used > self._hold_seconds:
                    path.unlink()
            for _, size, path in _by_last_use(self._folder):
                if (total := total + max(size, _LEAST_BYTES_A_FILE)) > MOST_BYTES:
                    path.unlink()

    def _paths(self, key: str) -> tuple[Path, Path]:
        name = f"object-{hashlib.sha256(key.encode()).hexdigest()[:32]}"
        return self._folder / name, self.own / name

    def _close(self, pid: int) -> None:
        if pid == os.getpid():  # not in a fork
            with suppress(OSError):
                if self._added:
                    self.trim()
                shutil.rmtree(self.own)


def _by_last_use(folder: Path) -> list[tuple[float, int, Path]]:
    files = ((path.stat(), path) for path in folder.glob("object-*"))
    return sorted(((found.st_mtime, found.st_size, path) for found, path in files), reverse=True)


@contextmanager
def _locked(path: Path, flags: int = 0) -> Iterator[None]:
    with path.open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | flags)
        yield
