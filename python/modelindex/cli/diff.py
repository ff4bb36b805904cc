from typing import Annotated

import typer
from msgspec.structs import astuple

import modelindex
from modelindex.cli.options import FormatOption, OutputOption, RowFormat, chosen_format
from modelindex.cli.output import complain, opened
from modelindex.render.diff import write_diff
from modelindex.render.rows import write_rows
from modelindex.schema import Difference


def diff(
    before: Annotated[str, typer.Argument(metavar="A", help="A model; for Paddle also a prefix or folder.")],
    after: Annotated[str, typer.Argument(metavar="B", help="The model to hold against it.")],
    everything: Annotated[bool, typer.Option("--all", help="Cut no list short.")] = False,
    format: FormatOption = None,
    output: OutputOption = None,
) -> None:
    """It needs no warehouse. Exits 1 if the models differ, or if one is not ok.

    \b
    Example:
      modelindex diff v1/model.ptl v2/model.ptl
    """
    found = modelindex.diff(before, after)
    faulty = [model for model in (found.before, found.after) if model.status != "ok"]
    format = chosen_format(format, output, RowFormat)
    with opened(output) as stream:
        if format is RowFormat.table:
            write_diff(found, stream, everything)
        else:
            write_rows(Difference.__struct_fields__, map(astuple, found.differences), format, stream)
            for model in faulty:
                complain(f"{model.path} is {model.status}: {model.error}")
    raise typer.Exit(int(bool(found.differences or faulty)))
