"""Temporary copies, for frameworks that take nothing but a local path."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from modelindex._native import Source
from modelindex.errors import ModelIndexError, RefusedError, UnreadableError
from modelindex.paths import system_path
from modelindex.storage.folder import ModelFile

_CHUNK_BYTES = 8 << 20


@contextmanager
def copied(file: ModelFile) -> Iterator[Path]:
    """The file, with the companions that it has claimed."""
    with TemporaryDirectory(prefix="modelindex-") as folder:
        path = _copy(file.source, Path(folder), file.name or "model")
        for name in file.folder.claimed - {file.name} if file.folder else ():
            if file.folder and (source := file.folder.open(name)) is not None:
                _copy(source, Path(folder), name)
        yield path


def _copy(source: Source, folder: Path, name: str) -> Path:
    # Checked as the system will see it: an escape in a name may stand for a dot or a slash.
    relative = PurePosixPath(system_path(name))
    if relative.is_absolute() or ".." in relative.parts or not relative.parts or "\0" in str(relative):
        raise RefusedError(f"{name} is no name for a file inside a folder")
    path = folder / relative
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as copy:
            for offset in range(0, source.size, _CHUNK_BYTES):
                copy.write(source.read(offset, min(_CHUNK_BYTES, source.size - offset)))
    except ModelIndexError:
        raise
    except OSError as error:
        raise UnreadableError(f"cannot copy {name} to a temporary folder: {error.strerror}; set TMPDIR") from None
    return path
