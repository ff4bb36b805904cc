"""Writing a file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from modelindex.errors import UsageError
from modelindex.storage.urls import Url


@contextmanager
def replacing(path: Path | Url) -> Iterator[Path]:
    """A path to write to. The file is replaced only when all is written, so a failure leaves the old one whole."""
    if isinstance(path, Url):
        from tempfile import TemporaryDirectory

        if not path.key:
            raise UsageError(f"cannot write {path}: it is a bucket")
        with TemporaryDirectory(prefix="modelindex-") as folder:
            (draft := Path(folder, f"draft{path.suffix}")).touch()
            yield draft
            path.upload(draft)
        return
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


def exchange(one: Path, other: Path) -> bool:
    """Swap two folders in one step. False where the system cannot, as on NFS or at a mount point."""
    import ctypes

    libc, names, here, swap = ctypes.CDLL(None), (bytes(one), bytes(other)), -100, 2
    if hasattr(libc, "renamex_np"):  # macOS
        return bool(libc.renamex_np(*names, swap) == 0)
    return hasattr(libc, "renameat2") and libc.renameat2(here, names[0], here, names[1], swap) == 0
