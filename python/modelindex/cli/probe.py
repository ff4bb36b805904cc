import sys
from dataclasses import replace
from pathlib import Path

import click

from modelindex.cli import framework_options as shared
from modelindex.cli.options import (
    FILE,
    PATH,
    ROW_FORMATS,
    format_option,
    output_option,
)
from modelindex.cli.output import note, opened
from modelindex.errors import UsageError
from modelindex.frameworks.probe import probe as probing
from modelindex.frameworks.process.launcher import Environment
from modelindex.render.probe import write_comparisons, write_values, write_variables


@click.command
@click.argument("file", metavar="FILE", type=PATH)
@click.option("--var", multiple=True, metavar="GLOB", help="What to show; '*' is all.  [default: the outputs]")
@click.option("--list", "only_list", is_flag=True, help="Name the variables, without running.")
@click.option(
    "--feed", metavar="ones|random|recorded|FILE.npz", help="[default: ones; for an ETRecord or .bpte, recorded]"
)
@shared.seed_option
@shared.batch_option
@shared.shape_option
@shared.dtype_option
@click.option("--method", metavar="NAME", help="[default: forward, or the only one]")
@click.option("--save", type=FILE, metavar="DIR", help="Write the feeds and the values there.")
@click.option(
    "--save-as",
    type=click.Choice(["npy", "text"]),
    default="npy",
    show_default=True,
    help="The kind of file that --save writes.",
)
@click.option("--against", metavar="OTHER", type=PATH, help="Compare with this model on one input.")
@click.option("--against-python", metavar="PATH", help="Run OTHER in this Python.")
@shared.tolerance_option
@shared.python_option
@shared.import_option
@shared.trust_option
@shared.timeout_option
@shared.memory_option
@format_option(*ROW_FORMATS)
@output_option
def probe(
    file: str,
    var: tuple[str, ...],
    only_list: bool,
    feed: str | None,
    seed: int,
    batch_size: int | None,
    shape: tuple[str, ...],
    dtype: tuple[str, ...],
    method: str | None,
    save: Path | None,
    save_as: str,
    against: str | None,
    against_python: str | None,
    tolerance: float | None,
    python: str | None,
    imports: tuple[str, ...],
    trust: bool,
    timeout: float,
    memory: float | None,
    format: str,
    output: Path | None,
) -> None:
    """The model runs in its own framework, in a child process. With --against, it exits 1 if the outputs differ.

    \b
    Examples:
      modelindex probe inference.pdmodel --var 'conv2d_*' --batch-size 2
      modelindex probe a.ptl --against b.ptl --shape x=1,3,224,224 --feed random
    """
    environment = Environment(python, timeout, memory, imports)
    if only_list:
        if against or save:
            raise UsageError("--list runs nothing, so it takes neither --against nor --save")
        variables = probing.list_variables(file, var, method=method, environment=environment, trust=trust)
        with opened(output) as stream:
            write_variables(variables, format, stream)
        return
    against = against or (file if against_python else None)
    found = probing.probe(
        file,
        var,
        feed=shared.feed_of(feed, seed, batch_size, shape, dtype),
        method=method,
        against=against,
        tolerance=tolerance,
        environment=environment,
        against_environment=replace(environment, python=against_python) if against_python else None,
        trust=trust,
    )
    if save:
        found.save(save, as_text=save_as == "text")
    with opened(output) as stream:
        (write_comparisons if against else write_values)(found, format, stream)
    for text in found.notes:
        note(text)
    sys.exit(int(bool(against) and not found.agrees))
