"""Where results and messages go."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from modelindex.drafts import replacing
from modelindex.render.text import printable, styled


def complain(error: object) -> None:
    if isinstance(error, OSError) and error.strerror:
        error = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    message = "\n".join(map(printable, str(error).split("\n")))
    print(f"{styled('error:', 'red', sys.stderr)} {message}", file=sys.stderr)


def note(text: str) -> None:
    print(f"note: {printable(text)}", file=sys.stderr)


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
