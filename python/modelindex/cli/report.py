import sys
from typing import Annotated

import typer

import modelindex
from modelindex.cli.options import (
    AsOfOption,
    BaselineOption,
    ConfigOption,
    OutputOption,
    RuntimeOption,
    WarehouseOption,
)
from modelindex.cli.output import opened
from modelindex.errors import UsageError


def report(
    runtime: RuntimeOption = None,
    config: ConfigOption = None,
    baseline: BaselineOption = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="CRAWL|DATE", help="What came after it counts as new.  [default: the crawl before]"),
    ] = None,
    as_of: AsOfOption = None,
    warehouse: WarehouseOption = None,
    output: OutputOption = None,
) -> None:
    """It has the findings of `check`, new ones first, with totals, charts and every model. Findings do not fail it.

    \b
    Example:
      modelindex report -o fleet.html --runtime torch-lite==1.13
    """
    if output is None and sys.stdout.isatty():
        raise UsageError("a report is a web page: name its file, as in `modelindex report -o fleet.html`")
    with opened(output) as stream:
        stream.write(
            modelindex.report(
                warehouse, runtimes=runtime or (), config=config, baseline=baseline, since=since, as_of=as_of
            )
        )
