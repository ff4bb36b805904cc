"""Files on this machine's filesystems."""

import os
from functools import lru_cache

from modelindex._native import Source, file_id
from modelindex.errors import NoSuchFileError, UnreadableError
from modelindex.paths import spell_name, system_path
from modelindex.storage.folder import Folder, ModelFile


def open_local(path: str) -> ModelFile:
    folder, _, name = path.rpartition("/")
    source = _open_file(path)
    try:
        stat = os.stat(system_path(path))  # noqa: PTH116
    except OSError as error:
        raise UnreadableError(str(error.strerror).lower()) from None
    identity = file_id(stat.st_ino, stat.st_size, stat.st_mtime_ns)
    return ModelFile(source, name, LocalFolder(folder), stat.st_mtime_ns, identity)


class LocalFolder(Folder):
    def __init__(self, path: str) -> None:
        super().__init__()
        self._path = path

    def _list(self) -> list[str]:
        folder = system_path(f"{self._path}/")
        try:
            return _files_in(folder, os.stat(folder).st_ctime_ns)  # noqa: PTH116
        except OSError as error:
            raise UnreadableError(f"its folder cannot be listed: {error.strerror}") from None

    def _open(self, name: str) -> Source | None:
        try:
            return _open_file(f"{self._path}/{name}")
        except NoSuchFileError:
            return None
        except UnreadableError as error:
            raise UnreadableError(f"{name}: {error}") from None


def _open_file(path: str) -> Source:
    try:
        return Source.open(path)
    except UnreadableError as error:
        if os.path.isfile(system_path(path)):  # noqa: PTH113 (Path.is_file raises for a name that is too long)
            raise
        raise NoSuchFileError(str(error)) from None


@lru_cache(maxsize=2)
def _files_in(folder: str, _version: int) -> list[str]:
    """A folder of many models is listed once for all of them."""
    with os.scandir(folder) as entries:
        return sorted(spell_name(entry.name) for entry in entries if not _is_folder(entry))


def _is_folder(entry: os.DirEntry[str]) -> bool:
    """`is_dir` raises for a link that loops, or that leads into a closed folder."""
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()  # noqa: PTH112
