import sys
from pathlib import Path

import click
from msgspec.structs import astuple

import modelindex
from modelindex.cli.options import PATH, ROW_FORMATS, format_option, output_option
from modelindex.cli.output import complain, opened
from modelindex.render.diff import write_diff
from modelindex.reports.rows import write_rows
from modelindex.schema import Difference


@click.command
@click.argument("before", metavar="A", type=PATH)
@click.argument("after", metavar="B", type=PATH)
@click.option("--all", "everything", is_flag=True, help="Cut no list short.")
@format_option(*ROW_FORMATS)
@output_option
def diff(before: str, after: str, everything: bool, format: str, output: Path | None) -> None:
    """It needs no warehouse. Exits 1 if the models differ, or if one is not ok.

    \b
    Example:
      modelindex diff v1/model.ptl v2/model.ptl
    """
    found = modelindex.diff(before, after)
    faulty = [model for model in (found.before, found.after) if model.status != "ok"]
    with opened(output) as stream:
        if format == "table":
            write_diff(found, stream, everything)
        else:
            write_rows(Difference.__struct_fields__, map(astuple, found.differences), format, stream)
            for model in faulty:
                complain(f"{model.path} is {model.status}: {model.error}")
    sys.exit(int(bool(found.differences or faulty)))
