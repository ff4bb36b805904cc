"""Objects in S3, Google Cloud Storage and Azure, read by ranges."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, islice, pairwise
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple

from modelindex._native import Source, has_model_suffix, object_id, unescape
from modelindex.errors import NoSuchFileError, UnreadableError
from modelindex.paths import spell_key
from modelindex.storage.folder import Folder, ModelFile

if TYPE_CHECKING:
    from obstore import GetOptions, ObjectMeta

_LISTED_AT_ONCE = 1000
_READ_AHEAD = 256 << 10
"""One request then holds the pickle of a checkpoint with 2,000 tensors, and another its zip's directory."""
_GLANCE = 16 << 10
"""The read-ahead for a small object whose name promises no model."""
_SMALL_OBJECT = 4 << 20


class Listed(NamedTuple):
    url: str
    size: int
    modified: int
    """In nanoseconds since 1970."""
    etag: str


class Buckets:
    """Connections, and the listings of the folders last asked for. Threads may share it."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._buckets: dict[str, Bucket] = {}
        self.sizes: dict[str, int] = {}
        """Of objects that a crawl has listed. Each saves a request."""

    def __getitem__(self, url: str) -> Bucket:
        name = "/".join(url.split("/", 3)[:3])
        with self._lock:
            if name not in self._buckets:
                self._buckets[name] = Bucket(name, self.sizes)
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
    def __init__(self, url: str, sizes: dict[str, int]) -> None:
        from modelindex.storage import stores

        self.url, self._store, self._explained = url, stores.connect(url), stores.explained
        self._sizes = sizes
        self._folder = lru_cache(maxsize=64)(lambda url: _Listing())

    def walk(self, root: str) -> Iterator[list[Listed]]:
        """Every object at or below a root, in batches."""
        with self._explained():
            pages = self._store.list(self._key(root) or None, chunk_size=_LISTED_AT_ONCE)
            objects = _without_folder_markers(map(self._listed, chain.from_iterable(pages)), root)
            is_empty = True
            while batch := list(islice(objects, _LISTED_AT_ONCE)):
                is_empty = False
                yield batch
        if is_empty and (found := self.find(root)):
            yield [found]

    def find(self, url: str) -> Listed | None:
        if not self._key(url):
            return None
        if url in self._sizes:
            return Listed(url, self._sizes[url], 0, "")
        if (known := self._folder(url.rpartition("/")[0]).objects) is not None:
            return known.get(url)
        with self._explained():
            try:
                return self._listed(self._store.head(self._key(url)))
            except FileNotFoundError:
                return None

    def files_in(self, folder: str) -> list[str]:
        listing = self._folder(folder)
        with listing.lock, self._explained():
            if listing.objects is None:
                listed = map(self._listed, self._store.list_with_delimiter(self._key(folder) or None)["objects"])
                objects = {found.url: found for found in listed if found.url != folder}
                listing.names, listing.objects = sorted(url.rpartition("/")[2] for url in objects), objects
        return listing.names

    def read(self, version: Listed, offset: int, count: int) -> tuple[bytes, Listed]:
        """Bytes of one version of an object, and that version with its ETag."""
        options: GetOptions = {"range": (offset, offset + count)}
        if version.etag:
            options["if_match"] = version.etag
        with self._explained():
            answer = self._store.get(self._key(version.url), options=options)
            size, etag = answer.meta["size"], answer.meta["e_tag"]
            data = answer.bytes().to_bytes()
        if size != version.size:
            raise UnreadableError("the object changed while it was read")
        return data, version._replace(etag=etag or "")

    def _key(self, url: str) -> str:
        return unescape(url[len(self.url) + 1 :]).decode(errors="replace")

    def _listed(self, meta: ObjectMeta) -> Listed:
        # Only listings have fractions of a second, and only some have quotes around the ETag.
        modified, etag = int(meta["last_modified"].timestamp()) * 10**9, (meta["e_tag"] or "").strip('"')
        return Listed(f"{self.url}/{spell_key(meta['path'])}", meta["size"], modified, etag and f'"{etag}"')


class _Listing:
    """Of one folder, once a decoder has asked for it."""

    def __init__(self) -> None:
        self.lock = Lock()
        self.names: list[str] = []
        self.objects: dict[str, Listed] | None = None


def _without_folder_markers(objects: Iterator[Listed], root: str) -> Iterator[Listed]:
    """Consoles and Hadoop store a folder as an empty object, which is listed just before the folder's files."""
    for this, following in pairwise(chain(objects, [Listed("", 0, 0, "")])):
        if this.size or not (this.url == root or following.url.startswith(f"{this.url}/")):
            yield this


class ObjectFolder(Folder):
    def __init__(self, bucket: Bucket, url: str) -> None:
        super().__init__()
        self._bucket, self._url = bucket, url

    def source(self, version: Listed) -> Source:
        def read(offset: int, count: int) -> bytes:
            nonlocal version
            if self.fault:  # its retries are spent, and an archive would ask once for each member
                raise self.fault
            try:
                data, version = self._bucket.read(version, offset, count)
            except UnreadableError as error:
                self.fault = type(error)(str(error))  # without the traceback, which would hold the buffers
                raise
            return data

        is_promising = version.size > _SMALL_OBJECT or has_model_suffix(version.url)
        return Source.from_callback(version.size, read, _READ_AHEAD if is_promising else _GLANCE)

    def _list(self) -> list[str]:
        return self._bucket.files_in(self._url)

    def _open(self, name: str) -> Source | None:
        # A name from a model may hold what no key can.
        found = self._bucket.find(f"{self._url}/{name}".replace("?", r"\x3f")) if name.isprintable() else None
        return None if found is None else self.source(found)
