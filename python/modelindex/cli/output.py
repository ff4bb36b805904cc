"""Where results and messages go."""

import io
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Annotated, Generic, Literal, TypeVar, get_args

from typer import Context, Option

from modelindex.errors import UsageError
from modelindex.paths import archives_above
from modelindex.storage.writing import replacing
from modelindex.text import printable, styled

RowFormat = Literal["table", "json", "jsonl", "csv"]
Format = TypeVar("Format", bound=str)

_FORMAT_OF_SUFFIX = {"md": "markdown", "xml": "junit"}
_NAMES_AN_INPUT = re.compile("FILE|PATH|ROOT|RUNTIME|OTHER")
"""In the metavar of a parameter."""


def complain(error: object) -> None:
    if isinstance(error, OSError) and error.strerror:
        error = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    message = "\n".join(map(printable, str(error).split("\n")))
    print(f"{styled('error:', 'red', sys.stderr)} {message}", file=sys.stderr)


def note(text: str) -> None:
    print(f"note: {printable(text)}", file=sys.stderr)


@dataclass
class Destination:
    """The option -o. `file` is None for stdout."""

    context: Context
    destination: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", readable=False, description="Write to this file instead of stdout."),
    ] = None

    def __post_init__(self) -> None:
        self.file = None if str(self.destination) in ("-", "/dev/stdout") else self.destination
        for name in self._inputs():
            with suppress(OSError):
                if self.file and self.file.is_file() and self.file.samefile(name):
                    raise UsageError(f"{self.file} is this command's input, and -o would replace it: name another file")

    def _inputs(self) -> Iterator[str]:
        """Each path that the command was given, and the files that it may be a member of."""
        for parameter in self.context.command.params:
            value = self.context.params[parameter.name]
            if value and parameter.name != "destination" and _NAMES_AN_INPUT.search(parameter.metavar or ""):
                for name in map(str, value if isinstance(value, tuple) else [value]):
                    yield from filter(None, (name, *archives_above(name), name.rpartition("@")[0]))

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        """The stream for a command's result: always UTF-8."""
        if self.file:
            with replacing(self.file) as draft, draft.open("w", encoding="utf-8") as stream:
                yield stream
        else:
            if isinstance(sys.stdout, io.TextIOWrapper):
                sys.stdout.reconfigure(encoding="utf-8")
            yield sys.stdout


@dataclass
class Output(Destination, Generic[Format]):
    """The options -o and --format, as in `Output[Literal["table", "json"]]`."""

    given_format: Annotated[
        Format | None, Option("--format", description="[default: that of --output's suffix, or the first]")
    ] = None

    @property
    def format(self) -> Format:
        (literal,) = get_args(vars(self)["__orig_class__"])
        formats: tuple[Format, ...] = get_args(literal)
        suffix = self.file.suffix[1:].lower() if self.file else ""
        implied = (each for each in formats if each == _FORMAT_OF_SUFFIX.get(suffix, suffix))
        return self.given_format or next(implied, formats[0])
