"""Where results and messages go."""

import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, ClassVar, Generic, Literal, TypeVar, get_args

from typer import Context, Option

from modelindex.errors import UsageError
from modelindex.paths import archives_above
from modelindex.storage.urls import Url, find, path_or_url
from modelindex.storage.writing import replacing
from modelindex.text import printable, styled

if TYPE_CHECKING:
    from modelindex.outputs import Kept
    from modelindex.schema import Artifact

RowFormat = Literal["table", "json", "jsonl", "csv"]
Format = TypeVar("Format", bound=str)

_FORMAT_OF_SUFFIX = {"md": "markdown", "xml": "junit", "yml": "yaml"}
_NAMES_AN_INPUT = re.compile("FILE|PATH|ROOT|RUNTIME|OTHER")
"""In the metavar of a parameter."""


def complain(error: object) -> None:
    if isinstance(error, OSError) and error.strerror:
        error = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    message = "\n".join(map(printable, str(error).split("\n")))
    print(f"{styled('error:', 'red', sys.stderr)} {message}", file=sys.stderr)


def is_unjudged(model: "Artifact") -> bool:
    """Reading it failed for a reason that says nothing about the model, so the command exits 2."""
    return model.error_kind in ("out-of-memory", "internal")


def note(text: str) -> None:
    print(f"note: {printable(text)}", file=sys.stderr)


def _is_same(output: Path | Url, name: str) -> bool:
    """An input may not be there yet, as the file of --write-baseline."""
    if isinstance(output, Url):
        return output == path_or_url(name)
    with suppress(OSError, ValueError):
        if output.exists():
            return output.is_file() and output.samefile(name)
        return os.path.realpath(output) == os.path.realpath(name)
    return False


@dataclass
class Destination:
    """The option -o. `file` is None for stdout."""

    context: Context
    destination: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="FILE", readable=False, description="Write to this file or URL instead of stdout."
        ),
    ] = None

    own_kind: ClassVar["Kept | None"] = None
    """What the command writes, if that is more than a report."""

    def __post_init__(self) -> None:
        given = self.destination
        self.file = path_or_url(given) if given and str(given) not in ("-", "/dev/stdout") else None
        if self.file:
            from modelindex.outputs import require_replaceable

            if any(_is_same(self.file, name) for name in self._inputs()):
                raise UsageError(f"{self.file} is this command's input, and -o would replace it: name another file")
            require_replaceable(self.file, self.own_kind)

    def _inputs(self) -> Iterator[str]:
        """Each file that an argument, the SQL or the policy names, and the archive that it may be a member of."""
        given = self.context.params
        for parameter in self.context.command.params:
            value = given[parameter.name]
            if value and parameter.name != "destination" and _NAMES_AN_INPUT.search(parameter.metavar or ""):
                for name in map(str, value if isinstance(value, tuple) else [value]):
                    yield from (name, *archives_above(name), name.rpartition("@")[0], name.partition(":")[2])
        yield from re.findall(r"""['"]([^'"]+\.\w+)['"]""", given.get("sql") or "")
        if "config" in given:
            from modelindex.checks.policy import load_policy

            policy = load_policy(given["config"])
            settings = policy.settings
            runtimes = [*settings.runtimes, *(each for target in settings.targets for each in target.runtimes)]
            named = [policy.file, settings.baseline, *(each.rpartition(":")[2] for each in runtimes)]
            yield from (str(find(name, policy.folder)) for name in named if name)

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
