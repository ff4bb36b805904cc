import sys
from pathlib import Path

import click

import modelindex
from modelindex.cli.options import (
    as_of_option,
    baseline_option,
    config_option,
    output_option,
    runtime_option,
    warehouse_option,
)
from modelindex.cli.output import opened
from modelindex.errors import UsageError


@click.command
@runtime_option
@config_option
@baseline_option
@click.option("--since", metavar="CRAWL|DATE", help="What came after it counts as new.  [default: the crawl before]")
@as_of_option
@warehouse_option
@output_option
def report(
    runtime: tuple[str, ...],
    config: Path | None,
    baseline: Path | None,
    since: str | None,
    as_of: str | None,
    warehouse: str | None,
    output: Path | None,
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
            modelindex.report(warehouse, runtimes=runtime, config=config, baseline=baseline, since=since, as_of=as_of)
        )
