from enum import StrEnum
from typing import Annotated

import typer

from modelindex.cli import framework_options as shared
from modelindex.cli.output import note, opened
from modelindex.frameworks import fixing
from modelindex.frameworks.launcher import DEFAULT_TIMEOUT, Environment
from modelindex.render.fix import write_fix
from modelindex.render.rows import to_json


class Format(StrEnum):
    table = "table"
    json = "json"


def fix(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A model; for Paddle also a prefix or folder.")],
    output: Annotated[str, typer.Option("--output", "-o", metavar="OUT", help="The new model.")],
    optimize: Annotated[bool, typer.Option("--optimize", help="Run optimize_for_mobile.")] = False,
    lite: Annotated[bool, typer.Option("--lite", help="Save for the lite interpreter.")] = False,
    bytecode: Annotated[int | None, typer.Option(metavar="N", help="Backport or save again, as bytecode N.")] = None,
    strip_debug: Annotated[
        bool, typer.Option("--strip-debug", help="Drop the debug files that torch 1.11 and older refuse.")
    ] = False,
    feed: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Paddle: an input of the new model. May be repeated.")
    ] = None,
    fetch: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Paddle: an output of the new model. May be repeated.")
    ] = None,
    runtime: Annotated[
        list[str] | None, typer.Option(metavar="NAME==VERSION", help="As for check: where the model must load.")
    ] = None,
    config: Annotated[str | None, typer.Option(metavar="FILE", help="As for check: the policy.")] = None,
    inputs: Annotated[
        str | None,
        typer.Option(metavar="ones|random|FILE.npz", help="To compare on.  [default: the file's own, or random]"),
    ] = None,
    seed: shared.SeedOption = 0,
    batch_size: shared.BatchOption = None,
    shape: shared.ShapeOption = None,
    dtype: shared.DtypeOption = None,
    tolerance: shared.ToleranceOption = None,
    no_compare: Annotated[bool, typer.Option("--no-compare", help="Write it without running either model.")] = False,
    python: shared.PythonOption = None,
    imports: shared.ImportOption = None,
    trust: shared.TrustOption = False,
    timeout: shared.TimeoutOption = DEFAULT_TIMEOUT,
    memory: shared.MemoryOption = None,
    format: Annotated[Format, typer.Option(help="Of the report.")] = Format.table,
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
        feeds=feed or (),
        fetches=fetch or (),
        inputs=shared.feed_of(inputs, seed, batch_size, shape, dtype),
        compare=not no_compare,
        tolerance=tolerance,
        runtimes=runtime or (),
        config=config,
        environment=Environment(python, timeout, memory, imports or ()),
        trust=trust,
    )
    with opened(None) as stream:
        if format is Format.json:
            print(to_json(done, indent=2), file=stream)
        else:
            write_fix(done, stream)
    for text in done.notes:
        note(text)
