"""Writing a file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from modelindex.errors import UsageError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to. The file is replaced only when all is written, so a failure leaves the old one whole."""
    if path.exists() and not path.is_file():
        if path.is_dir():
            raise UsageError(f"cannot write {path}: it is a folder")
        yield path  # a pipe, or /dev/stdout
        return
    target = path.resolve()
    draft = target.with_name(f".{os.urandom(6).hex()}.part{target.suffix}")
    try:
        draft.touch(target.stat().st_mode & 0o777 if target.exists() else 0o666, exist_ok=False)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    try:
        yield draft
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
