"""The options that mean the same in every command."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, TypeVar

import typer

Format = TypeVar("Format", bound=StrEnum)


class RowFormat(StrEnum):
    table = "table"
    json = "json"
    jsonl = "jsonl"
    csv = "csv"


WarehouseOption = Annotated[
    str | None,
    typer.Option(
        "--warehouse",
        "-w",
        metavar="DIR",
        help="Where the tables are.  [default: $MODELINDEX_WAREHOUSE, or ./warehouse]",
    ),
]
AsOfOption = Annotated[
    str | None, typer.Option(metavar="CRAWL|DATE", help="The tables as they were after that crawl or day (UTC).")
]
RuntimeOption = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME==X.Y|FILE", help="A runtime that the models must load on. May be repeated."),
]
ConfigOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The policy.  [default: the nearest modelindex.toml or [tool.modelindex]]"),
]
BaselineOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Leave out the findings that it lists.")]
OutputOption = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write to this file instead of stdout.")
]
FORMAT = typer.Option("--format", help="[default: that of --output's suffix, or table]")
"""For `Annotated[SomeFormat | None, FORMAT]`, with `chosen_format`."""
FormatOption = Annotated[RowFormat | None, FORMAT]


def chosen_format(given: Format | None, output: Path | None, formats: type[Format]) -> Format:
    """The first of the formats is the default."""
    suffix = output.suffix[1:].lower() if output else ""
    return (
        given or formats.__members__.get({"md": "markdown", "xml": "junit"}.get(suffix, suffix)) or next(iter(formats))
    )
