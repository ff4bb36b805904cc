"""Objects in S3, Google Cloud Storage and Azure, read by ranges."""

from __future__ import annotations

import re
from bisect import bisect, insort
from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import copy
from datetime import datetime
from functools import lru_cache
from itertools import chain, islice
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple

from modelindex._native import Source, has_model_suffix, object_id, unescape
from modelindex.errors import NoSuchFileError, UnreadableError
from modelindex.paths import escape_question_marks, spell_key
from modelindex.storage import cloud
from modelindex.storage.cloud.failures import DeniedError
from modelindex.storage.cloud.failures import StoreDownError as StoreDownError
from modelindex.storage.folder import Folder, ModelFile
from modelindex.storage.heads import Heads

if TYPE_CHECKING:
    from obstore import GetOptions
    from obstore.store import ObjectStore

_READ_AHEAD = 256 << 10
"""One request then holds the pickle of a checkpoint with 2,000 tensors, and another its zip's directory."""
_GLANCE = 16 << 10
"""The read-ahead for a small object whose name promises no model."""
_SMALL_OBJECT = 4 << 20
_FIRST_READ = 1 << 10
"""What the scanner asks for to recognise a file."""
_COMPANIONS_AHEAD = 16
_LOOKUPS_BEFORE_LISTING = 4
_SMALL_FOLDER = 32


class Listed(NamedTuple):
    url: str
    size: int
    modified: int
    """In nanoseconds since 1970."""
    etag: str

    @property
    def read_ahead(self) -> int:
        return _READ_AHEAD if self.size > _SMALL_OBJECT or has_model_suffix(self.url) else _GLANCE


Folders = dict[str, list[Listed]]
"""All the objects directly in each folder."""


class Buckets:
    """Connections, and the listings of the folders last asked for. Threads may share it."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._buckets: dict[str, Bucket] = {}
        self.sizes: dict[str, int] = {}
        """Of objects that a crawl has listed. Each saves a request."""
        self.folders: Folders = {}
        """Those that a crawl has listed. No request is needed to look for a companion there."""

    def __getitem__(self, url: str) -> Bucket:
        name = "/".join(url.split("/", 3)[:3])
        with self._lock:
            if name not in self._buckets:
                self._buckets[name] = Bucket(name, self.sizes, self.folders)
            return self._buckets[name]

    def has(self, url: str) -> bool:
        return self[url].find(url) is not None

    def open(self, url: str) -> ModelFile:
        bucket, (prefix, _, name) = self[url], url.rpartition("/")
        folder = ObjectFolder(bucket, prefix)
        found = bucket.find(url)
        if found is None:
            raise NoSuchFileError("there is no such object")
        return ModelFile(folder.source(found), name, folder, found.modified, object_id(url, found.size, found.modified))


class Bucket:
    def __init__(self, url: str, sizes: dict[str, int], folders: Folders) -> None:
        from concurrent.futures import ThreadPoolExecutor  # every decoder process would pay for it

        self.url, self.client = url, cloud.connect(url)
        self._sizes = sizes
        self._folder = lru_cache(maxsize=64)(lambda url: _Listing(folders.get(url)))
        self._heads = Heads[tuple[bytes, Listed]]()
        self._ahead = ThreadPoolExecutor(_COMPANIONS_AHEAD)

    def walk(self, root: str) -> Iterator[list[Listed]]:
        """Every object at or below a root, in batches."""
        is_empty = True
        for batch in filter(None, self._files(root)):
            is_empty = False
            yield batch
        if is_empty and (found := self.find(root)):
            yield [found]

    def find(self, url: str) -> Listed | None:
        if not self._key(url):
            return None
        if url in self._sizes:
            return Listed(url, self._sizes[url], 0, "")
        if (known := self._known(url.rpartition("/")[0])) is not None:
            return known.get(url)
        key = self._key(url)
        try:
            meta = self.client.call(key, lambda store: store.head(key))
        except NoSuchFileError:
            return None
        with suppress(DeniedError):
            if not meta["size"] and next(self.client.list(f"{key}/")):  # it stands for a folder
                return None
        return self._listed(key, meta["size"], meta["last_modified"], meta["e_tag"] or "")

    def files_in(self, folder: str) -> list[str]:
        listing = self._folder(folder)
        with listing.lock:
            if listing.objects is None:
                listing.fill(found for batch in self._files(folder, "/") for found in batch)
        return listing.names

    def at_hand(self, folder: str) -> dict[str, bytes | None] | None:
        """Every name in a small folder that has been listed, with the content of each that has been fetched whole."""
        objects = self._folder(folder).objects
        if objects is None or len(objects) > _SMALL_FOLDER:
            return None
        return {url.rpartition("/")[2]: self._content(found) for url, found in objects.items()}

    def read(self, version: Listed, offset: int, count: int) -> tuple[bytes, Listed]:
        """Bytes of one version of an object, and that version with its ETag."""
        size = min(version.size, _FIRST_READ + version.read_ahead)
        if offset + count > size:
            return self._get(version, offset, count)
        head, fetched = self._heads.get(version[:2], size, lambda: self._get(version, 0, size))
        return head[offset : offset + count], fetched

    def fetch_ahead(self, versions: list[Listed]) -> None:
        """A request that fails is made again by the reader who needs it."""
        for version in versions:
            if version.size and version[:2] not in self._heads:
                self._ahead.submit(self.read, version, 0, 1)

    def _content(self, version: Listed) -> bytes | None:
        found = self._heads.find(version[:2]) if version.size <= _GLANCE else None
        return found and found[0]

    def _known(self, folder: str) -> dict[str, Listed] | None:
        """A folder in which many names are looked up is listed instead, unless it takes many pages."""
        listing = self._folder(folder)
        listing.lookups += 1
        if listing.objects is None and listing.lookups == _LOOKUPS_BEFORE_LISTING:
            with listing.lock, suppress(UnreadableError):
                pages = list(islice(self._files(folder, "/"), _LOOKUPS_BEFORE_LISTING))
                if len(pages) < _LOOKUPS_BEFORE_LISTING:
                    listing.fill(chain.from_iterable(pages))
        return listing.objects

    def _get(self, version: Listed, offset: int, count: int) -> tuple[bytes, Listed]:
        key = self._key(version.url)
        options: GetOptions = {"range": (offset, offset + count)}
        if version.etag:
            options["if_match"] = version.etag

        def get(store: ObjectStore) -> tuple[int, str | None, bytes]:
            answer = store.get(key, options=options)
            meta = answer.meta
            return meta["size"], meta["e_tag"], answer.bytes().to_bytes()

        size, etag, data = self.client.call(key, get)
        if size != version.size:
            raise UnreadableError("the object changed while it was read")
        return data, version._replace(etag=etag or "")

    def _files(self, folder: str, delimiter: str = "") -> Iterator[list[Listed]]:
        """The objects in a folder, without those that stand for folders.

        Consoles store a folder as `name/`, Hadoop as `name_$folder$`, and others as an empty `name`.
        """
        prefix = f"{key}/" if (key := self._key(folder)) else ""
        empty, parents = [], set[str]()
        for entries in self.client.list(prefix, delimiter):
            parents |= {entry[0].rpartition("/")[0] for entry in entries}
            files = [entry for entry in entries if not entry[0].endswith(("/", "_$folder$"))]
            empty += [entry for entry in files if not entry[1]]
            yield [self._listed(*entry) for entry in files if entry[1]]
        if empty:
            folders = {parent[: slash.start()] for parent in parents for slash in re.finditer("/|$", parent)}
            yield [self._listed(*entry) for entry in empty if entry[0] not in folders]

    def _key(self, url: str) -> str:
        return unescape(url[len(self.url) + 1 :]).decode(errors="surrogateescape")

    def _listed(self, key: str, size: int, modified: datetime, etag: str) -> Listed:
        # Only listings have fractions of a second, and only some have quotes around the ETag.
        etag = etag.strip('"')
        return Listed(f"{self.url}/{spell_key(key)}", size, int(modified.timestamp()) * 10**9, etag and f'"{etag}"')


class _Listing:
    """Of one folder, once a decoder has asked for it."""

    def __init__(self, known: list[Listed] | None) -> None:
        self.lock, self.lookups = Lock(), 0
        self.names: list[str] = []
        self.objects: dict[str, Listed] | None = None
        if known:
            self.fill(known)

    def fill(self, listed: Iterable[Listed]) -> None:
        objects = {found.url: found for found in listed}
        self.names, self.objects = sorted(url.rpartition("/")[2] for url in objects), objects


class ObjectFolder(Folder):
    def __init__(self, bucket: Bucket, url: str) -> None:
        super().__init__()
        self._bucket, self._url = bucket, url
        self._opened: list[Listed] = []
        self._read: set[str] = set()

    def at_hand(self) -> dict[str, bytes | None] | None:
        return self._bucket.at_hand(self._url)

    def source(self, version: Listed, is_companion: bool = False) -> Source:
        pinned = ""

        def read(offset: int, count: int) -> bytes:
            nonlocal version, pinned
            if self.fault:  # its retries are spent, and an archive would ask once for each member
                raise self.fault
            if is_companion and version.url not in self._read:
                self._read_on(version)
            try:
                data, version = self._bucket.read(version, offset, count)
                if version.etag != (pinned := pinned or version.etag):  # a head that another reader fetched
                    raise UnreadableError("the object changed while it was read")
            except UnreadableError as error:
                self._note(error, is_companion)
                raise
            return data

        if is_companion:
            insort(self._opened, version)
        return Source.from_callback(version.size, read, version.read_ahead)

    def _read_on(self, version: Listed) -> None:
        """A reader that goes on to a second companion is likely to go through all that it has opened."""
        if self._read:
            start = bisect(self._opened, version)
            self._bucket.fetch_ahead(self._opened[start : start + _COMPANIONS_AHEAD])
        self._read.add(version.url)

    def _list(self) -> list[str]:
        try:
            return self._bucket.files_in(self._url)
        except UnreadableError as error:
            self._note(error, is_companion=True)
            if not isinstance(error, DeniedError):
                raise
            return []

    def _open(self, name: str) -> Source | None:
        if not name.isprintable():  # a name from a model may hold what no key can
            return None
        try:
            found = self._bucket.find(escape_question_marks(f"{self._url}/{name}"))
        except UnreadableError as error:
            self._note(error, is_companion=True)
            if not isinstance(error, DeniedError):
                raise
            return None
        return None if found is None else self.source(found, is_companion=True)

    def _note(self, error: UnreadableError, is_companion: bool) -> None:
        """A companion that is denied voids only a model that cannot do without it."""
        bare = copy(error)  # without the traceback, which would hold the buffers
        if is_companion and isinstance(error, DeniedError):
            self.denied = bare
        else:
            self.fault = bare
