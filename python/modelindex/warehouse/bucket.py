"""A warehouse in a bucket. A draft is uploaded under a name of its own, and one conditional put publishes it.

There is no lock, which a killed writer would leave behind: of two writers, the later one's put fails.
"""

import errno
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

from modelindex.errors import WarehouseError
from modelindex.storage.cache import open_cache
from modelindex.storage.urls import Url
from modelindex.warehouse.backend import GRACE_SECONDS
from modelindex.warehouse.manifest import MANIFEST, TABLES_SQL, Part, commit_name

_UPLOADS_AT_ONCE = 4


class _Object(NamedTuple):
    modified: float
    etag: str


class BucketBackend:
    """It answers from one listing, and from what it has written since."""

    def __init__(self, url: Url) -> None:
        self.name, self._url, self._commits = str(url), url, url / "commits"
        self._cache = open_cache(GRACE_SECONDS)
        self._texts: dict[str, bytes] = {}
        self._listed_at = 0.0

    @cached_property
    def _objects(self) -> dict[str, dict[str, _Object]]:
        """By folder and file."""
        self._listed_at, objects = time.time(), defaultdict[str, dict[str, _Object]](dict)
        for name, (_, _, modified, etag) in self._commits.list_objects().items():
            folder, _, file = name.partition("/")
            if file:  # not a folder's marker
                objects[folder][file] = _Object(modified.timestamp(), etag.strip('"'))
        return objects

    def _list_again(self) -> None:
        vars(self).pop("_objects", None)
        self._texts.clear()

    def _note(self, name: str, etag: str) -> None:
        folder, _, file = name.partition("/")
        self._objects[folder][file] = _Object(time.time(), etag)

    def folders(self) -> list[str]:
        return [folder for folder, files in self._objects.items() if files]

    def files(self, folder: str) -> list[str]:
        return list(self._objects.get(folder, ()))

    def modified(self, folder: str) -> float:
        files = self._objects[folder]
        return (files.get(MANIFEST) or max(files.values())).modified

    def etag(self, name: str) -> str | None:
        folder, _, file = name.partition("/")
        found = self._objects.get(folder, {}).get(file)
        return found.etag if found else None

    def read(self, name: str) -> bytes:
        if name not in self._texts:
            self._texts[name] = (self._commits / name).read_bytes()
        return self._texts[name]

    def verified(self, part: Part) -> Path | None:
        if self.etag(part.name) is None:
            raise FileNotFoundError(part.name)
        return self._cache.get(self._cache_key(part.name), (self._commits / part.name).download, part.matches)

    def _cache_key(self, name: str) -> str:
        return f"{self._commits}/{name} {self.etag(name)}"

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Some stores ignore a put's condition, and would let one writer replace another's commit."""
        lock = self._url / "lock"
        try:
            is_conditional = not lock.create(b"") or not lock.create(b"")
        except OSError as error:
            if error.errno != errno.ENOTSUP:
                raise
            is_conditional = False
        if not is_conditional:
            raise WarehouseError(
                f"the store of {self.name} has no conditional puts (If-None-Match), which keep two writers apart:"
                " upgrade it, or keep the warehouse in a folder"
            )
        self._list_again()
        yield

    def new_draft(self) -> Path:
        self._cache.own.mkdir(0o700, parents=True, exist_ok=True)
        return Path(mkdtemp(prefix="draft-", dir=self._cache.own))

    def folder_for(self, commit: int) -> str:
        return f"data-{commit_name(commit)}-{os.urandom(8).hex()}"

    def stage(self, draft: Path, folder: str) -> None:
        files = {f"{folder}/{path.name}": path for path in draft.iterdir()}
        with ThreadPoolExecutor(_UPLOADS_AT_ONCE) as pool:
            etags = list(pool.map(lambda name: (self._commits / name).upload(files[name]), files))
        for name, etag in zip(files, etags, strict=True):
            self._note(name, etag)
            self._cache.add(self._cache_key(name), files[name])

    def publish(self, draft: Path, commit: int, manifest: bytes) -> bool:
        name = f"{commit_name(commit)}/{MANIFEST}"
        if time.time() - self._listed_at > GRACE_SECONDS / 2:  # the number may have been taken, and cleaned up since
            self._list_again()
            if any(folder.isdecimal() and int(folder) >= commit for folder in self.folders()):
                return False
        # A put that is tried again may find its own first try there. No other writer's manifest has the same text.
        if not (self._commits / name).create(manifest):
            self._list_again()
            if self.etag(name) is None or self.read(name) != manifest:
                return False
        self._note(name, "")
        self._texts[name] = manifest
        return True

    def remove(self, files: dict[str, list[str]]) -> None:
        with suppress(OSError):
            self._commits.delete([f"{folder}/{name}" for folder, names in files.items() for name in names])
        for folder, names in files.items():
            for name in names:
                del self._objects[folder][name]

    def read_script(self) -> bytes:
        with suppress(FileNotFoundError):
            return (self._url / TABLES_SQL).read_bytes()
        return b""

    def write_script(self, script: bytes, draft: Path) -> None:
        (self._url / TABLES_SQL).upload(script)
