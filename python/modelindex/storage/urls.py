"""Whole objects in a bucket, for the warehouse, outputs and baselines."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, TypeVar

from modelindex._native import unescape
from modelindex.errors import NoSuchFileError, UnreadableError
from modelindex.paths import PathLike, is_url, spell
from modelindex.storage import cloud
from modelindex.storage.cloud.failures import DeniedError, StoreError

if TYPE_CHECKING:
    from obstore.store import ObjectStore

    from modelindex.storage.cloud.client import Client
    from modelindex.storage.cloud.pages import Entry

T = TypeVar("T")


def path_or_url(given: PathLike) -> Path | Url:
    """A URL that was held as a Path has lost one of its slashes."""
    if isinstance(given, Url):
        return given
    text = re.sub(r"^([^/:]+):/+", r"\1://", os.fspath(given))
    return Url(spell(text)) if is_url(text) else Path(given)


def find(given: PathLike, folder: Path = Path()) -> Path | Url:
    """What a setting names: a URL, or a path from the settings' folder."""
    place = path_or_url(given)
    return place if isinstance(place, Url) else folder / place.expanduser()


class Url(str):
    """Like a Path, it raises OSError. Those that are derived from it share its connection."""

    _client: Callable[[], Client]

    def __new__(cls, url: str, client: Callable[[], Client] | None = None) -> Url:
        self = super().__new__(cls, url)
        self._client = client or cache(lambda: cloud.connect("/".join(url.split("/")[:3])))
        return self

    def __truediv__(self, name: str) -> Url:
        return Url(f"{self}/{name}", self._client)

    @property
    def parent(self) -> Url:
        return Url(self.rpartition("/")[0], self._client) if self.key else self

    @property
    def key(self) -> str:
        return unescape("/".join(self.split("/")[3:])).decode(errors="surrogateescape")

    @property
    def name(self) -> str:
        return PurePosixPath(self.key).name

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.key).suffix

    def list_objects(self) -> dict[str, Entry]:
        """All below it, by their relative names."""
        prefix = f"{self.key}/".lstrip("/")
        with self._as_os_errors("list"):
            return {entry[0].removeprefix(prefix): entry for page in self._client().list(prefix) for entry in page}

    def size(self) -> int | None:
        """None if there is no such object."""
        try:
            return self._call("read", lambda store: store.head(self.key)["size"]) if self.key else None
        except FileNotFoundError:
            return None

    def exists(self) -> bool:
        return self.size() is not None

    is_file = exists

    def read_bytes(self) -> bytes:
        return self._call("read", lambda store: store.get(self.key).bytes().to_bytes())

    def read_head(self, count: int) -> bytes:
        return self._call("read", lambda store: store.get_range(self.key, start=0, length=count).to_bytes())

    def download(self, path: Path) -> None:
        def get(store: ObjectStore) -> OSError | None:
            with path.open("wb", buffering=0) as file:
                for chunk in store.get(self.key):
                    try:
                        rest = memoryview(chunk)
                        while rest:
                            rest = rest[file.write(rest) :]
                    except OSError as error:  # a full disk is not the store's fault, and is not retried
                        return OSError(error.errno, error.strerror, str(path))
            return None

        if failure := self._call("read", get):
            raise failure

    def upload(self, content: Path | bytes) -> str:
        """Gives the ETag. Few chunks of a large file go at once, since each must be answered within the timeout."""
        done = self._call("write", lambda store: store.put(self.key, content, max_concurrency=2))
        return (done["e_tag"] or "").strip('"')

    def create(self, content: bytes) -> bool:
        """A conditional put. False if the object is there, as it also is when a first try's answer was lost."""

        def put(store: ObjectStore) -> bool:
            from obstore.exceptions import AlreadyExistsError, PreconditionError

            try:
                store.put(self.key, content, mode="create")
            except (AlreadyExistsError, PreconditionError):
                return False
            return True

        return self._call("write", put)

    def delete(self, names: list[str]) -> None:
        """Objects below it."""
        if keys := [(self / name).key for name in names]:
            with suppress(FileNotFoundError), self._as_os_errors("delete"):
                self._client().call(keys[0], lambda store: store.delete(keys))

    def _call(self, right: str, request: Callable[[ObjectStore], T]) -> T:
        with self._as_os_errors(right):
            return self._client().call(self.key, request)

    @contextmanager
    def _as_os_errors(self, right: str) -> Iterator[None]:
        try:
            yield
        except NoSuchFileError as error:
            raise FileNotFoundError(errno.ENOENT, str(error), str(self)) from None
        except DeniedError:
            cause = f"the store answers 403: check the credentials, and that they may {right} there"
            raise OSError(None, cause, str(self)) from None
        except UnreadableError as error:
            is_unknown = isinstance(error, StoreError) and error.http_status == 501
            raise OSError(errno.ENOTSUP if is_unknown else None, str(error), str(self)) from None
