"""Opening what a user names: a path, bytes or a seekable file."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from modelindex._native import Source
from modelindex.errors import UnreadableError, UsageError
from modelindex.folders import Folder, ModelFile
from modelindex.paths import PathLike, spell, spell_name, system_path

Target = PathLike | bytes | bytearray | memoryview | BinaryIO


def open_model(target: Target) -> ModelFile:
    """A seekable file is read from its start, wherever it stands, and is left standing there."""
    if isinstance(target, str | os.PathLike):
        try:
            return open_path(spell(target))
        except UnreadableError as error:
            raise UnreadableError(f"cannot read {spell_name(os.fspath(target))}: {error}") from None
    if isinstance(target, bytes | bytearray | memoryview):
        return ModelFile(Source(bytes(target)))
    return ModelFile(_source_of(target))


def open_path(path: str) -> ModelFile:
    """A file, by its path as the tables spell it."""
    folder, _, name = path.rpartition("/")
    return ModelFile(Source.open(path), name, LocalFolder(folder))


@contextmanager
def local_path(target: Target, read: Callable[[ModelFile], object]) -> Iterator[Path]:
    """A path that a framework can open: the file's own, or that of a temporary copy with its companions beside it.

    `read` says which those are, by claiming them: give `modelindex.pipeline.reading.read_file`.
    """
    file = open_model(target)
    if isinstance(target, str | os.PathLike) and isinstance(file.folder, LocalFolder):
        yield Path(system_path(spell(target)))
    else:
        from modelindex.sources.copies import copied

        read(file)
        with copied(file) as path:
            yield path


def _source_of(file: BinaryIO) -> Source:
    try:
        position = file.tell()
        is_binary = isinstance(file.read(0), bytes)
        file.seek(0, os.SEEK_END)
        size = file.tell()
        file.seek(position)
    except (AttributeError, OSError, ValueError):
        is_binary = False
    if not is_binary:
        raise UsageError("give a path, bytes, or a seekable file that is open in binary mode")

    def read(offset: int, count: int) -> bytes:
        position = file.tell()
        file.seek(offset)
        data = file.read(count)
        file.seek(position)
        return data

    return Source.from_callback(size, read)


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
        path = f"{self._path}/{name}"
        try:
            return Source.open(path)
        except UnreadableError as error:
            if not os.path.isfile(system_path(path)):  # noqa: PTH113 (Path.is_file raises for a name that is too long)
                return None
            raise UnreadableError(f"{name}: {error}") from None


@lru_cache(maxsize=2)
def _files_in(folder: str, _version: int) -> list[str]:
    """A folder of many models is listed once for all of them."""
    with os.scandir(folder) as entries:
        return sorted(spell_name(entry.name) for entry in entries if not entry.is_dir())
