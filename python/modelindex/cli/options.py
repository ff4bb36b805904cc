"""The options that mean the same in every command."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

# These give the shell's completion, and check nothing: the library's messages name the way out.
PATH = click.Path(readable=False)
FILE = click.Path(readable=False, path_type=Path)

ROW_FORMATS = ("table", "json", "jsonl", "csv")
_FORMAT_OF_SUFFIX = {"md": "markdown", "xml": "junit"}

warehouse_option = click.option(
    "--warehouse",
    "-w",
    type=PATH,
    metavar="DIR",
    help="Where the tables are.  [default: $MODELINDEX_WAREHOUSE, or ./warehouse]",
)
as_of_option = click.option(
    "--as-of", metavar="CRAWL|DATE", help="The tables as they were after that crawl or day (UTC)."
)
runtime_option = click.option(
    "--runtime",
    multiple=True,
    metavar="NAME==X.Y|FILE",
    help="A runtime that the models must load on. May be repeated.",
)
config_option = click.option(
    "--config",
    type=FILE,
    metavar="FILE",
    help="The policy.  [default: the nearest modelindex.toml or [tool.modelindex]]",
)
baseline_option = click.option("--baseline", type=FILE, metavar="FILE", help="Leave out the findings that it lists.")
output_option = click.option(
    "--output", "-o", type=FILE, metavar="FILE", is_eager=True, help="Write to this file instead of stdout."
)


def format_option(*formats: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """The default is the format that --output's suffix names, or else the first."""

    def choose(context: click.Context, _: click.Parameter, given: str | None) -> str:
        output = context.params.get("output")
        suffix = output.suffix[1:].lower() if isinstance(output, Path) else ""
        implied = _FORMAT_OF_SUFFIX.get(suffix, suffix)
        return given or (implied if implied in formats else formats[0])

    help = f"[default: that of --output's suffix, or {formats[0]}]"
    return click.option("--format", type=click.Choice(formats), callback=choose, help=help)
