import click

from modelindex.cli import framework_options as shared
from modelindex.cli.options import PATH
from modelindex.cli.output import note, opened
from modelindex.frameworks.fix import fix as fixing
from modelindex.frameworks.process.launcher import Environment
from modelindex.render.fix import write_fix
from modelindex.reports.rows import to_json


@click.command
@click.argument("file", metavar="FILE", type=PATH)
@click.option("--output", "-o", required=True, metavar="OUT", help="The new model.")
@click.option("--optimize", is_flag=True, help="Run optimize_for_mobile.")
@click.option("--lite", is_flag=True, help="Save for the lite interpreter.")
@click.option("--bytecode", type=int, metavar="N", help="Backport or save again, as bytecode N.")
@click.option("--strip-debug", is_flag=True, help="Drop the debug files that torch 1.11 and older refuse.")
@click.option("--feed", multiple=True, metavar="NAME", help="Paddle: an input of the new model. May be repeated.")
@click.option("--fetch", multiple=True, metavar="NAME", help="Paddle: an output of the new model. May be repeated.")
@click.option("--runtime", multiple=True, metavar="NAME==X.Y|FILE", help="As for check: where the model must load.")
@click.option("--config", metavar="FILE", help="As for check: the policy.")
@click.option("--inputs", metavar="ones|random|FILE.npz", help="To compare on.  [default: the file's own, or random]")
@shared.seed_option
@shared.batch_option
@shared.shape_option
@shared.dtype_option
@shared.tolerance_option
@click.option("--no-compare", is_flag=True, help="Write it without running either model.")
@shared.python_option
@shared.import_option
@shared.trust_option
@shared.timeout_option
@shared.memory_option
@click.option(
    "--format", type=click.Choice(["table", "json"]), default="table", show_default=True, help="Of the report."
)
def fix(
    file: str,
    output: str,
    optimize: bool,
    lite: bool,
    bytecode: int | None,
    strip_debug: bool,
    feed: tuple[str, ...],
    fetch: tuple[str, ...],
    runtime: tuple[str, ...],
    config: str | None,
    inputs: str | None,
    seed: int,
    batch_size: int | None,
    shape: tuple[str, ...],
    dtype: tuple[str, ...],
    tolerance: float | None,
    no_compare: bool,
    python: str | None,
    imports: tuple[str, ...],
    trust: bool,
    timeout: float,
    memory: float | None,
    format: str,
) -> None:
    """With no remedy named, it applies what check names. The input is never overwritten, and nothing is written
    unless the new model gives the old one's outputs or tensors.

    \b
    Examples:
      modelindex fix model.pt -o model.ptl --optimize --lite
      modelindex fix model.ptl -o old-phones.ptl --runtime torch-lite==1.10
      modelindex fix ckpt.pdmodel -o serving/model --fetch softmax_0.tmp_0
    """
    done = fixing.fix(
        file,
        output,
        optimize=optimize,
        lite=lite,
        bytecode=bytecode,
        strip_debug=strip_debug,
        feeds=feed,
        fetches=fetch,
        inputs=shared.feed_of(inputs, seed, batch_size, shape, dtype),
        compare=not no_compare,
        tolerance=tolerance,
        runtimes=runtime,
        config=config,
        environment=Environment(python, timeout, memory, imports),
        trust=trust,
    )
    with opened(None) as stream:
        if format == "json":
            print(to_json(done, indent=2), file=stream)
        else:
            write_fix(done, stream)
    for text in done.notes:
        note(text)
