import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import modelindex
from modelindex.cli.framework_options import FeedOptions, Force, FrameworkOptions, Tolerance
from modelindex.cli.output import Output, RowFormat, note
from modelindex.cli.probe.tables import write_comparisons, write_values, write_variables
from modelindex.errors import UsageError
from modelindex.storage.urls import Url, path_or_url


def probe(
    *,
    file: Annotated[str, Argument(metavar="FILE", hidden=True)],
    var: Annotated[
        tuple[str, ...], Option(metavar="GLOB", description="What to show; '*' is all.  [default: the outputs]")
    ] = (),
    only_list: Annotated[bool, Option("--list", description="Name the variables, without running.")] = False,
    feed: Annotated[
        str | None,
        Option(
            metavar="ones|random|recorded|FILE.npz", description="[default: ones; for an ETRecord or .bpte, recorded]"
        ),
    ] = None,
    feeding: FeedOptions,
    method: Annotated[str | None, Option(metavar="NAME", description="[default: forward, or the only one]")] = None,
    save: Annotated[
        Path | None, Option(metavar="DIR", readable=False, description="Write the feeds and the values there.")
    ] = None,
    save_as: Annotated[Literal["npy", "text"], Option(description="The kind of file that --save writes.")] = "npy",
    force: Force = False,
    against: Annotated[str | None, Option(metavar="OTHER", description="Compare with this model on one input.")] = None,
    against_python: Annotated[str | None, Option(metavar="PATH", description="Run OTHER in this Python.")] = None,
    tolerance: Tolerance = None,
    framework: FrameworkOptions,
    output: Output[RowFormat],
) -> None:
    """The model runs in its own framework, in a child process. With --against, it exits 1 if the outputs differ.

    \b
    Examples:
      modelindex probe inference.pdmodel --var 'conv2d_*' --batch-size 2
      modelindex probe a.ptl --against b.ptl --shape x=1,3,224,224 --feed random
    """
    environment, trust = framework.environment, framework.trust
    if save and isinstance(path_or_url(save), Url):
        raise UsageError("--save takes a folder, not a URL")
    if only_list:
        if against or save:
            raise UsageError("--list runs nothing, so it takes neither --against nor --save")
        variables = modelindex.list_variables(file, var, method=method, environment=environment, trust=trust)
        with output.open() as stream:
            write_variables(variables, output.format, stream)
        return
    against = against or (file if against_python else None)
    found = modelindex.probe(
        file,
        var,
        feed=feeding.feed(feed),
        method=method,
        against=against,
        tolerance=tolerance,
        environment=environment,
        against_environment=replace(environment, python=against_python) if against_python else None,
        trust=trust,
    )
    if save:
        found.save(save, as_text=save_as == "text", force=force)
    with output.open() as stream:
        (write_comparisons if against else write_values)(found, output.format, stream)
    for text in found.notes:
        note(text)
    sys.exit(int(bool(against) and not found.agrees))
