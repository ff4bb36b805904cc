import sys
from typing import Annotated

from typer import Option

import modelindex
from modelindex.cli.options import AsOf, Baseline, PolicyOptions, Warehouse
from modelindex.cli.output import Destination
from modelindex.errors import UsageError


def report(
    *,
    policy: PolicyOptions,
    baseline: Baseline = None,
    since: Annotated[
        str | None,
        Option(metavar="CRAWL|DATE", description="What came after it counts as new.  [default: the crawl before]"),
    ] = None,
    as_of: AsOf = None,
    warehouse: Warehouse = None,
    output: Destination,
) -> None:
    """It has the findings of `check`, new ones first, with totals, charts and every model. Findings do not fail it.

    \b
    Example:
      modelindex report -o fleet.html --runtime torch-lite==1.13
    """
    if output.destination is None and sys.stdout.isatty():
        raise UsageError("a report is a web page: name its file, as in `modelindex report -o fleet.html`")
    with output.open() as stream:
        stream.write(
            modelindex.report(
                warehouse, runtimes=policy.runtime, config=policy.config, baseline=baseline, since=since, as_of=as_of
            )
        )
