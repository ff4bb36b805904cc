from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from modelindex.cli import framework_options as shared
from modelindex.cli.options import FormatOption, OutputOption, RowFormat, chosen_format
from modelindex.cli.output import note, opened
from modelindex.errors import UsageError
from modelindex.frameworks import probing
from modelindex.frameworks.launcher import DEFAULT_TIMEOUT, Environment
from modelindex.render.probe import write_comparisons, write_values, write_variables


class SaveAs(StrEnum):
    npy = "npy"
    text = "text"


def probe(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A model; for Paddle also a prefix or folder.")],
    var: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="What to show; '*' is all.  [default: the outputs]")
    ] = None,
    only_list: Annotated[bool, typer.Option("--list", help="Name the variables, without running.")] = False,
    feed: Annotated[
        str | None,
        typer.Option(
            metavar="ones|random|recorded|FILE.npz", help="[default: ones; for an ETRecord or .bpte, recorded]"
        ),
    ] = None,
    seed: shared.SeedOption = 0,
    batch_size: shared.BatchOption = None,
    shape: shared.ShapeOption = None,
    dtype: shared.DtypeOption = None,
    method: Annotated[str | None, typer.Option(metavar="NAME", help="[default: forward, or the only one]")] = None,
    save: Annotated[Path | None, typer.Option(metavar="DIR", help="Write the feeds and the values there.")] = None,
    save_as: Annotated[SaveAs, typer.Option(help="The kind of file that --save writes.")] = SaveAs.npy,
    against: Annotated[str | None, typer.Option(metavar="OTHER", help="Compare with this model on one input.")] = None,
    against_python: Annotated[str | None, typer.Option(metavar="PATH", help="Run OTHER in this Python.")] = None,
    tolerance: shared.ToleranceOption = None,
    python: shared.PythonOption = None,
    imports: shared.ImportOption = None,
    trust: shared.TrustOption = False,
    timeout: shared.TimeoutOption = DEFAULT_TIMEOUT,
    memory: shared.MemoryOption = None,
    format: FormatOption = None,
    output: OutputOption = None,
) -> None:
    """The model runs in its own framework, in a child process. With --against, it exits 1 if the outputs differ.

    \b
    Examples:
      modelindex probe inference.pdmodel --var 'conv2d_*' --batch-size 2
      modelindex probe model.ptl --shape x=1,3,224,224 --feed random --against optimized.ptl
    """
    environment = Environment(python, timeout, memory, imports or ())
    format = chosen_format(format, output, RowFormat)
    if only_list:
        if against or save:
            raise UsageError("--list runs nothing, so it takes neither --against nor --save")
        variables = probing.list_variables(file, var or (), method=method, environment=environment, trust=trust)
        with opened(output) as stream:
            write_variables(variables, format, stream)
        return
    against = against or (file if against_python else None)
    found = probing.probe(
        file,
        var or (),
        feed=shared.feed_of(feed, seed, batch_size, shape, dtype),
        method=method,
        against=against,
        tolerance=tolerance,
        environment=environment,
        against_environment=replace(environment, python=against_python) if against_python else None,
        trust=trust,
    )
    if save:
        found.save(save, as_text=save_as is SaveAs.text)
    with opened(output) as stream:
        (write_comparisons if against else write_values)(found, format, stream)
    for text in found.notes:
        note(text)
    raise typer.Exit(int(bool(against) and not found.agrees))
