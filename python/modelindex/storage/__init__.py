"""Opening what a user names: a path, a URL, a member of an archive, bytes or a seekable file."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from modelindex._native import Source
from modelindex.errors import DamagedError, FormatError, NoSuchFileError, RefusedError, UnreadableError, UsageError
from modelindex.paths import INSIDE, PathLike, archives_above, is_url, shown, spell, system_path
from modelindex.storage.archives import ArchiveFolder, as_archive, open_member
from modelindex.storage.folder import Folder, ModelFile
from modelindex.storage.local import LocalFolder, open_local
from modelindex.storage.objects import Buckets, ObjectFolder

Target = PathLike | bytes | bytearray | memoryview | BinaryIO


def open_model(target: Target) -> ModelFile:
    """A seekable file is read from its start, wherever it stands, and is left standing there."""
    if isinstance(target, str | os.PathLike):
        if target == "":
            raise UsageError("name a file; an empty name is none")
        try:
            return open_path(spell(target))
        except (DamagedError, FormatError, RefusedError, UnreadableError) as error:
            raise type(error)(f"cannot read {shown(target)}: {error}") from None
    if isinstance(target, bytes | bytearray | memoryview):
        return ModelFile(Source(bytes(target)))
    return ModelFile(_source_of(target))


def open_path(path: str) -> ModelFile:
    """A file, by its path as the tables spell it."""
    buckets = Buckets()
    stored = stored_file(path, buckets)
    file = buckets.open(stored) if is_url(stored) else open_local(stored)
    return file if stored == path else open_member(file, path.removeprefix(stored + INSIDE))


def open_folder(path: str) -> Folder | None:
    """A folder, by its path as the tables spell it. In an archive or a bucket every name is one, if an empty one."""
    inside = f"{path}/"
    for depth, archive in reversed(list(enumerate(archives_above(inside)))):
        with suppress(NoSuchFileError):
            return ArchiveFolder(as_archive(open_path(archive), depth), inside.removeprefix(archive + INSIDE))
    if is_url(path):
        return ObjectFolder(Buckets()[path], path)
    return LocalFolder(path) if os.path.isdir(system_path(inside)) else None  # noqa: PTH112


def stored_file(path: str, buckets: Buckets) -> str:
    """The outermost archive that a path leads into, or else the path itself."""
    exists = buckets.has if is_url(path) else lambda path: os.path.isfile(system_path(path))  # noqa: PTH113
    return next(filter(exists, archives_above(path)), path)


@contextmanager
def local_path(target: Target, read: Callable[[ModelFile], object]) -> Iterator[Path]:
    """A path that a framework can open: the file's own, or that of a temporary copy with its companions beside it.

    `read` says which those are, by claiming them: give `modelindex.inspection.reading.read_file`.
    """
    file = open_model(target)
    if isinstance(target, str | os.PathLike) and isinstance(file.folder, LocalFolder):
        yield Path(system_path(spell(target)))
    else:
        from modelindex.storage.copies import copied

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
