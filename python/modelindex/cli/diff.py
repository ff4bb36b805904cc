import sys
from itertools import groupby
from typing import IO, Annotated

from msgspec.structs import astuple
from typer import Argument

import modelindex
from modelindex.cli import FAILED
from modelindex.cli.options import Everything
from modelindex.cli.output import Output, RowFormat, complain, is_unjudged
from modelindex.reports.headlines import headlines, without_renames
from modelindex.reports.rows import write_rows
from modelindex.schema import Difference
from modelindex.text import columns, more, plural, printable, size, styled, width_of

_SHOWN = 12
"""Of each aspect, unless all is asked for."""
_MARKS = {"added": "+", "removed": "-", "changed": "~"}
_COLOURS = {"+": "green", "-": "red", "~": "yellow"}


def diff(
    *,
    before: Annotated[str, Argument(metavar="FILE_A", hidden=True)],
    after: Annotated[str, Argument(metavar="FILE_B", hidden=True)],
    everything: Everything = False,
    output: Output[RowFormat],
) -> None:
    """It needs no warehouse. Exits 1 if the models differ, or if one is not ok.

    \b
    Example:
      modelindex diff v1/model.ptl v2/model.ptl
    """
    found = modelindex.diff(before, after)
    faulty = [model for model in (found.before, found.after) if model.status != "ok"]
    with output.open() as stream:
        if output.format == "table":
            _write_diff(found, stream, everything)
        else:
            write_rows(Difference.__struct_fields__, map(astuple, found.differences), output.format, stream)
            for model in faulty:
                complain(f"{model.path} is {model.status}: {model.error}")
    sys.exit(FAILED if any(map(is_unjudged, faulty)) else int(bool(found.differences or faulty)))


def _write_diff(diff: "modelindex.Diff", stream: IO[str], everything: bool) -> None:
    for mark, model in (("---", diff.before), ("+++", diff.after)):
        fault = f" ({model.status}: {model.error})" if model.status != "ok" else ""
        print(styled(printable(f"{mark} {model.path}{fault}"), "bold", stream), file=stream)
    if leading := list(headlines(diff.before, diff.after)):
        print(*map(printable, leading), "", sep="\n", file=stream)
    listed = diff.differences if everything else without_renames(diff.differences)
    rows, hidden = [], len(diff.differences) - len(listed)
    renamed = hidden // 2
    for aspect, group in groupby(listed, key=lambda difference: difference.aspect):
        found = list(group)
        shown = found if everything else found[:_SHOWN]
        rows += [[f"{_MARKS[it.change]} {aspect}", printable(it.name), printable(_values(it))] for it in shown]
        if rest := len(found) - len(shown):
            rows.append([f"  {aspect}", more(rest), ""])
            hidden += rest
    if renamed:
        rows.append(["~ tensor", f"{renamed:,} renamed", "or replaced by one of the same dtype and shape"])
    for line in columns(rows, width=width_of(stream)):
        print(styled(line[0], _COLOURS[line[0]], stream) + line[1:] if line[:1] in _COLOURS else line, file=stream)
    total = plural(len(diff.differences), "difference") if diff.differences else "No differences"
    print(f"{total}{' (--all lists them)' if hidden else ''}.", file=stream)
    sides = (diff.before.tensors, diff.after.tensors)
    if diff.differences and any(side and all(it.fingerprint is None for it in side) for side in sides):
        print("The tensors' values were not compared, only their dtypes and shapes.", file=stream)


def _values(difference: Difference) -> str:
    values = [value for value in (difference.before, difference.after) if value is not None]
    if difference.aspect in ("operator", "delegate"):
        return " -> ".join(f"x{value}" for value in values)
    if (
        difference.aspect in ("file", "model", "graph")
        and difference.name.endswith(("_bytes", "_count", "macs"))
        and all(map(str.isdecimal, values))
    ):
        numbers = [int(value) for value in values]
        spell = size if difference.name.endswith("_bytes") else "{:,}".format
        step = f" ({numbers[1] - numbers[0]:+,})" if len(numbers) == 2 else ""
        return " -> ".join(map(spell, numbers)) + step
    if difference.aspect == "weights":
        return "other values"
    if (difference.aspect, difference.name) == ("file", "content"):
        return "other bytes, such as the weights' values"
    return " -> ".join(values)
