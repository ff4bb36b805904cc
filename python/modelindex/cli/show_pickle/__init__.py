import gc
import os
import sys
from typing import Annotated, Literal

from typer import Argument, Option

from modelindex._native import Pickles
from modelindex.cli import FAILED
from modelindex.cli.output import Output, complain
from modelindex.cli.show_pickle.tree import Cut, json_value, tree
from modelindex.errors import DamagedError, FormatError, RefusedError
from modelindex.inspection.torch import select_pickles
from modelindex.paths import is_url, spell
from modelindex.reports.rows import to_json
from modelindex.storage import open_model
from modelindex.text import printable, styled

_FRAMES = 5000
"""The renderers recurse a few frames for each level of a pickle, and the scanner allows 400 levels."""


def show_pickle(
    *,
    target: Annotated[str, Argument(metavar="FILE[@GLOB]", hidden=True)],
    depth: Annotated[int | None, Option(ge=1, metavar="N", description="Show only this many levels.")] = None,
    output: Output[Literal["table", "json", "jsonl"]],
) -> None:
    """With no glob, it shows every pickle but the debug records. &N marks a shared value, and *N stands for it.

    It shows what it can of a damaged file, and exits 1.

    \b
    Example:
      modelindex show-pickle 'model.pt@*/data.pkl' --depth 2
    """
    sys.setrecursionlimit(_FRAMES)
    gc.disable()  # it would search millions of values again and again, and all are needed to the end
    path, pattern = _split(target)
    file, parsed, is_damaged = open_model(path), None, False
    try:
        parsed = Pickles.check(file.source, file.name)
    except DamagedError as error:
        complain(f"{path} is damaged: {error}")
        is_damaged = True
    try:
        pickles = parsed or Pickles(file.source)
        names = select_pickles(pickles, pattern)
    except (DamagedError, FormatError, RefusedError) as error:
        raise type(error)(f"{path}: {error}") from None
    values = {}
    for name in names:
        try:
            values[name] = pickles.outline(name, depth, Cut) if depth else pickles.load(name, verbatim=True)
        except (DamagedError, RefusedError) as error:
            complain(f"{path}@{name}: {error}")
            is_damaged |= isinstance(error, DamagedError)
    del parsed, pickles  # the parsed form is as large as the values
    with output.open() as stream:
        if output.format == "table":
            for name, value in values.items():
                if len(names) > 1:
                    print(styled(f"# {printable(name)}", "bold", stream), file=stream)
                stream.writelines(f"{line}\n" for line in tree(value, depth))
        else:
            rows = [{"member": name, "value": json_value(value, depth)} for name, value in values.items()]
            lines = [to_json(rows, indent=2)] if output.format == "json" else map(to_json, rows)
            stream.writelines(f"{line}\n" for line in lines)
    sys.exit(1 if is_damaged else 0 if len(values) == len(names) else FAILED)


def _split(target: str) -> tuple[str, str | None]:
    """A path may have an @ of its own, and so may a member."""
    if is_url(target):  # without its user and password, whose @ is no cut
        target = spell(target)
    cuts = [at for at, character in enumerate(target) if character == "@"]
    if not cuts or os.path.lexists(target):
        return target, None
    cut = next((at for at in cuts if os.path.isfile(target[:at])), cuts[-1])  # noqa: PTH113
    return target[:cut], target[cut + 1 :]
