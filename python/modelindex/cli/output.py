"""Where results and messages go."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from modelindex.errors import UsageError
from modelindex.render.text import printable, styled


def complain(error: object) -> None:
    if isinstance(error, OSError) and error.strerror:
        error = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    message = "\n".join(map(printable, str(error).split("\n")))
    print(f"{styled('error:', 'red', sys.stderr)} {message}", file=sys.stderr)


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


@contextmanager
def opened(output: Path | None) -> Iterator[IO[str]]:
    """The stream for a command's result: always UTF-8."""
    if output is None or str(output) in ("-", "/dev/stdout"):
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        yield sys.stdout
    else:
        with replacing(output) as draft, draft.open("w", encoding="utf-8") as stream:
            yield stream
