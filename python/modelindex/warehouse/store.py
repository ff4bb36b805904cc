"""The warehouse's folder, as a reader sees it."""

import os
import shlex
from pathlib import Path

import msgspec

from modelindex.errors import UsageError, WarehouseError
from modelindex.paths import PathLike, is_url, is_utf8, shown
from modelindex.schema import Crawl
from modelindex.warehouse.manifest import (
    FORMAT_VERSION,
    MANIFEST,
    Manifest,
    NewerFormatError,
    Part,
    commit_name,
    decode,
)


class DamagedWarehouseError(WarehouseError):
    """A file is missing or corrupt, as opposed to out of reach for now."""


def needs_mending(manifest: Manifest) -> str:
    roots = shlex.join(manifest.roots_to_mend)
    return f"rows were lost that only `modelindex crawl {roots}` can read again (or `forget` what is gone)"


class Store:
    def __init__(self, folder: PathLike | None = None) -> None:
        given = os.fspath(folder or os.environ.get("MODELINDEX_WAREHOUSE") or "warehouse")
        if is_url(url := given.replace(":/", "://", 1).replace(":///", "://", 1)):  # a Path drops one of the slashes
            raise UsageError(f"a warehouse is a folder on a disk or on NFS, and {shown(url)} is a URL")
        self.folder = Path(given).expanduser().absolute()
        if not is_utf8(self.folder):
            raise WarehouseError(f"DuckDB cannot open {shown(self.folder)}, which is not UTF-8: choose another with -w")
        self.commits = self.folder / "commits"

    def __fspath__(self) -> str:
        return str(self.folder)

    def path(self, part: Part) -> Path:
        return self.commits / part.name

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
            return decode(text)
        except NewerFormatError as version:
            raise WarehouseError(
                f"the warehouse {self.folder} has format version {version}, and this modelindex reads up to"
                f" {FORMAT_VERSION}: upgrade modelindex"
            ) from None
        except (ValueError, msgspec.DecodeError) as error:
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
        return self.read(manifest.log.name) if manifest.log else b""

    def read(self, name: str) -> bytes:
        try:
            return (self.commits / name).read_bytes()
        except FileNotFoundError:
            raise self.damaged(f"commits/{name} is missing") from None
        except OSError as error:
            raise WarehouseError(f"cannot read {self.commits / name}: {error.strerror}") from None

    def fault(self, part: Part) -> str | None:
        """Why a part cannot be trusted."""
        try:
            found = part.measured(self.commits / part.name)
        except FileNotFoundError:
            return f"commits/{part.name} is missing"
        except OSError as error:
            raise WarehouseError(f"cannot read {self.commits / part.name}: {error.strerror}") from None
        return None if part.crc32 is None or found == part else f"commits/{part.name} is corrupt"

    def damaged(self, cause: str) -> DamagedWarehouseError:
        return DamagedWarehouseError(
            f"the warehouse {self.folder} is damaged: {cause}. Restore it from a copy, or run `modelindex crawl` on"
            " its roots, which mends it"
        )
