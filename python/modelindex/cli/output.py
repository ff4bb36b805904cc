"""Where results and messages go."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import click

from modelindex.cli.options import PATH
from modelindex.errors import UsageError
from modelindex.paths import archives_above
from modelindex.storage.writing import replacing
from modelindex.text import printable, styled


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
        require_no_input(output)
        with replacing(output) as draft, draft.open("w", encoding="utf-8") as stream:
            yield stream


def require_no_input(output: Path) -> None:
    """`-o` names a model for `fix` and a result for the other commands, which is easy to mix up."""
    for name in _input_files():
        with suppress(OSError):
            if output.is_file() and output.samefile(name):
                raise UsageError(f"{output} is this command's input, and -o would replace it: name another file")


def _input_files() -> Iterator[str]:
    """Each path that the command was given, and the files that it may be a member of."""
    context = click.get_current_context()
    values = (context.params[str(each.name)] for each in context.command.params if each.type is PATH)
    for value in filter(None, values):
        for name in [value] if isinstance(value, str) else value:
            yield from filter(None, (name, *archives_above(name), name.rpartition("@")[0]))
