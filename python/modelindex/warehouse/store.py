"""The warehouse, as a reader sees it."""

import os
import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from modelindex.errors import WarehouseError
from modelindex.paths import PathLike
from modelindex.schema import Crawl
from modelindex.storage.urls import Url, path_or_url
from modelindex.warehouse.backend import Backend
from modelindex.warehouse.folder import FolderBackend
from modelindex.warehouse.manifest import (
    FORMAT_VERSION,
    MANIFEST,
    Manifest,
    NewerFormatError,
    Part,
    commit_name,
    decode,
)

_READS_AT_ONCE = 8


class DamagedWarehouseError(WarehouseError):
    """A file is missing or corrupt, as opposed to out of reach for now."""


def needs_mending(manifest: Manifest) -> str:
    roots = shlex.join(manifest.roots_to_mend)
    return f"rows were lost that only `modelindex crawl {roots}` can read again (or `forget` what is gone)"


def _open_backend(warehouse: PathLike | None) -> Backend:
    if isinstance(warehouse, Store):
        return warehouse.backend
    place = path_or_url(warehouse or os.environ.get("MODELINDEX_WAREHOUSE") or "warehouse")
    if isinstance(place, Url):
        from modelindex.warehouse.bucket import BucketBackend

        return BucketBackend(place)
    return FolderBackend(place.expanduser().absolute())


class Store:
    """It may be given in place of its path or URL, which saves listing a bucket again."""

    def __init__(self, warehouse: PathLike | None = None) -> None:
        self.backend: Backend = _open_backend(warehouse)
        self.name = self.backend.name
        self._verified: dict[Part, Path] = {}

    def __fspath__(self) -> str:
        return self.name

    def commit_numbers(self) -> list[int]:
        """Oldest first."""
        try:
            names = self.backend.folders()
        except OSError as error:
            raise WarehouseError(f"cannot open the warehouse {self.name}: {error.strerror}") from None
        return sorted(int(name) for name in names if len(name) == 8 and name.isascii() and name.isdigit())

    def manifest(self, commit: int | None = None) -> Manifest | None:
        """By default the newest; None before the first crawl."""
        commit = commit or max(self.commit_numbers(), default=0)
        if not commit:
            return None
        with self._reading(name := f"{commit_name(commit)}/{MANIFEST}"):
            text = self.backend.read(name)
        try:
            return decode(text)
        except NewerFormatError as version:
            raise WarehouseError(
                f"the warehouse {self.name} has format version {version}, and this modelindex reads up to"
                f" {FORMAT_VERSION}: upgrade modelindex"
            ) from None
        except (ValueError, msgspec.DecodeError) as error:
            raise self.damaged(f"the manifest of commit {commit} is corrupt ({error})") from None

    def require_manifest(self) -> Manifest:
        manifest = self.manifest()
        if manifest is None:
            raise WarehouseError(
                f"there is no warehouse in {self.name}: run `modelindex crawl FOLDER` first, or name one with -w"
            )
        return manifest

    def crawls(self, manifest: Manifest) -> list[Crawl]:
        try:
            return msgspec.json.Decoder(Crawl).decode_lines(self.crawl_log(manifest))
        except msgspec.DecodeError as error:
            raise self.damaged(f"its list of crawls is corrupt ({error})") from None

    def crawl_log(self, manifest: Manifest) -> bytes:
        return self.path(manifest.log).read_bytes() if manifest.log else b""

    def path(self, part: Part) -> Path:
        """A local file, whose checksum has been taken."""
        if part not in self._verified:
            self.require_sound([self.fault(part)])
        return self._verified[part]

    def fault(self, part: Part) -> str | None:
        """Why a part cannot be trusted."""
        try:
            with self._reading(part.name):
                path = self.backend.verified(part)
        except DamagedWarehouseError:
            return f"commits/{part.name} is missing"
        if path is None:
            return f"commits/{part.name} is corrupt"
        self._verified[part] = path
        return None

    def faults(self, parts: Iterable[Part]) -> Iterator[str | None]:
        """They are read from now on, several at once."""
        from concurrent.futures import ThreadPoolExecutor

        pool = ThreadPoolExecutor(_READS_AT_ONCE)
        found = pool.map(self.fault, parts)
        pool.shutdown(wait=False)
        return found

    def require_sound(self, faults: Iterable[str | None]) -> None:
        if fault := next(filter(None, faults), None):
            raise self.damaged(fault)

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise self.damaged(f"commits/{name} is missing") from None
        except OSError as error:
            raise WarehouseError(f"cannot read {error.filename or name}: {error.strerror}") from None

    def damaged(self, cause: str) -> DamagedWarehouseError:
        return DamagedWarehouseError(
            f"the warehouse {self.name} is damaged: {cause}. Restore it from a copy, or run `modelindex crawl` on"
            " its roots, which mends it"
        )
