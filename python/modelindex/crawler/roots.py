"""The roots of a crawl: folders, files and URLs, and what lies under them."""

import os
from collections.abc import Iterable
from pathlib import Path

from modelindex._native import Listing
from modelindex.errors import UnreadableError, UsageError
from modelindex.paths import PathLike, is_url, is_within, spell, system_path
from modelindex.storage import stored_file
from modelindex.storage.objects import Buckets, Folders, Listed
from modelindex.warehouse.store import Store


def spell_all(paths: PathLike | Iterable[PathLike]) -> list[str]:
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not given or "" in given:
        raise UsageError("name at least one folder or file; an empty name is none")
    return list(dict.fromkeys(map(spell, given)))


_MOST_OBJECTS_KEPT = 200_000
"""About 80 MB. In a larger fleet, a model lists its folder again."""


class Roots:
    """An archive is read as a whole, so a path inside one stands for the archive."""

    def __init__(self, given: PathLike | Iterable[PathLike], store: Store) -> None:
        self._store, self._buckets = store, Buckets()
        self._warehouse = spell(store.name)
        self.paths = list(dict.fromkeys(stored_file(path, self._buckets) for path in spell_all(given)))
        self.urls = [root for root in self.paths if is_url(root)]
        self._local = [root for root in self.paths if not is_url(root)]
        self._listed: list[Listed] = []
        self.is_disk_slow = False
        for root in self._local:
            if not _exists(root):
                raise self._missing(root)
        for root in self.paths:
            if is_within(_resolved(root), _resolved(self._warehouse)):
                raise UsageError(f"{root} is inside the warehouse, which is never crawled: choose another --warehouse")

    def add_to(self, listing: Listing, threads: int) -> None:
        """A listing of objects that fails stops the crawl: half of one would look like deleted models."""
        self.is_disk_slow = listing.walk(self._local, avoid=self._warehouse, threads=threads)
        for root in self.urls:
            is_empty, own = True, is_within(self._warehouse, root) and f"{self._warehouse}/"
            kept = len(self._listed)
            try:
                bucket = self._buckets[root]
                for objects in bucket.walk(root):
                    listing.add_objects(root, [it for it in objects if not it.url.startswith(own)] if own else objects)
                    is_empty = False
                    if len(self._listed) < _MOST_OBJECTS_KEPT:
                        self._listed += (it for it in objects if it.url != root)
            except UnreadableError as error:
                raise UnreadableError(f"cannot list {root}: {error}") from None
            if len(self._listed) >= _MOST_OBJECTS_KEPT:
                del self._listed[kept:]  # a part of a folder would pass for all of it
            if is_empty and root != bucket.url:
                raise self._missing(root)

    def folders(self) -> Folders:
        """Those in buckets that `add_to` has listed."""
        folders: Folders = {}
        for found in self._listed:
            folders.setdefault(found.url.rpartition("/")[0], []).append(found)
        return folders

    def _missing(self, root: str) -> UnreadableError:
        way_out = f"; if it is gone for good, run `modelindex forget {root}`" if self._store.manifest() else ""
        return UnreadableError(f"{root} does not exist{way_out}")


def require(roots: Iterable[str]) -> None:
    """Raise unless this machine can read the roots."""
    buckets = Buckets()
    for root in roots:
        if is_url(root):
            next(buckets[root].walk(root), None)
        elif not _exists(root):
            raise UnreadableError(f"{root} does not exist")


def _resolved(path: str) -> str:
    return path if is_url(path) else os.path.realpath(system_path(path))


def _exists(root: str) -> bool:
    path = Path(system_path(root))
    try:
        if path.is_dir():
            os.scandir(path).close()
        path.stat()
    except FileNotFoundError:
        return False
    except OSError as error:
        raise UnreadableError(f"cannot read {root}: {error.strerror}") from None
    return True
