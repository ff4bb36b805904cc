import sys
from typing import IO, Annotated, Literal

from typer import Argument, Context, Option

import modelindex
from modelindex.cli.framework_options import FeedOptions, Force, FrameworkOptions, Tolerance
from modelindex.cli.options import PolicyOptions
from modelindex.cli.output import Destination, note
from modelindex.reports.rows import to_json
from modelindex.text import plural, printable, size, styled


def fix(
    *,
    context: Context,
    file: Annotated[str, Argument(metavar="FILE", hidden=True)],
    output: Annotated[str, Option("--output", "-o", metavar="OUT", description="The new model.")],
    force: Force = False,
    optimize: Annotated[bool, Option("--optimize", description="Run optimize_for_mobile.")] = False,
    lite: Annotated[bool, Option("--lite", description="Save for the lite interpreter.")] = False,
    bytecode: Annotated[int | None, Option(metavar="N", description="Backport or save again, as bytecode N.")] = None,
    strip_debug: Annotated[
        bool, Option("--strip-debug", description="Drop the debug files that torch 1.11 and older refuse.")
    ] = False,
    strip_inputs: Annotated[bool, Option("--strip-inputs", description="Drop the bundled inputs.")] = False,
    deduplicate: Annotated[
        bool, Option("--deduplicate", description="Store equal weights once, as each option above also does.")
    ] = False,
    state_dict: Annotated[
        bool, Option("--state-dict", description="Save a checkpoint as plain values that weights_only=True loads.")
    ] = False,
    feed: Annotated[
        tuple[str, ...], Option(metavar="NAME", description="Paddle: an input of the new model. May be repeated.")
    ] = (),
    fetch: Annotated[
        tuple[str, ...], Option(metavar="NAME", description="Paddle: an output of the new model. May be repeated.")
    ] = (),
    policy: PolicyOptions,
    inputs: Annotated[
        str | None,
        Option(metavar="ones|random|FILE.npz", description="To compare on.  [default: the file's own, or random]"),
    ] = None,
    feeding: FeedOptions,
    tolerance: Tolerance = None,
    no_compare: Annotated[bool, Option("--no-compare", description="Write it without running either model.")] = False,
    framework: FrameworkOptions,
    format: Annotated[Literal["table", "json"], Option(description="Of the report.")] = "table",
) -> None:
    """With no remedy named, it applies what check names. The input is never overwritten, and nothing is written
    unless the new model gives the old one's outputs or tensors. Exits 1 if an error remains in the copy.

    \b
    Examples:
      modelindex fix model.pt -o model.ptl --optimize --lite
      modelindex fix model.ptl -o old-phones.ptl --runtime torch-lite==1.10
      modelindex fix last.ckpt -o clean.pt --state-dict
      modelindex fix ckpt.pdmodel -o serving/model --fetch softmax_0.tmp_0
    """
    done = modelindex.fix(
        file,
        output,
        force=force,
        optimize=optimize,
        lite=lite,
        bytecode=bytecode,
        strip_debug=strip_debug,
        state_dict=state_dict,
        deduplicate=deduplicate,
        strip_inputs=strip_inputs,
        feeds=feed,
        fetches=fetch,
        inputs=feeding.feed(inputs),
        compare=not no_compare,
        tolerance=tolerance,
        runtimes=policy.runtime,
        config=policy.config,
        environment=framework.environment,
        trust=framework.trust,
    )
    with Destination(context).open() as stream:
        if format == "json":
            print(to_json(done, indent=2), file=stream)
        else:
            _write_fix(done, stream)
    for text in done.notes:
        note(text)
    sys.exit(int(any(each.severity == "error" for each in done.remaining)))


def _write_fix(fix: "modelindex.Fix", stream: IO[str]) -> None:
    error = max((each.max_error for each in fix.comparisons), default=0)
    agreement = f"{plural(len(fix.comparisons), 'value')} with the original's: "
    agreement += f"the largest error is {error:.3g}" if error else "no difference"
    sizes = f"{size(fix.old_size_bytes)} to {size(fix.new_size_bytes)}"
    sizes += f" ({fix.new_size_bytes / fix.old_size_bytes - 1:+.0%})"
    findings = [(each in fix.new, f"{each.rule} ({each.severity}): {each.message}") for each in fix.remaining]
    lines = [
        *(("did", "dim", step) for step in fix.steps),
        ("compared", "dim", agreement if fix.comparisons else "nothing"),
        *(("wrote", "bold", file) for file in fix.files),
        ("size", "yellow" if fix.has_grown else "dim", sizes),
        *(("gone", "green", f"{each.rule}: {each.message}") for each in fix.gone),
        *(("new", "red", text) if is_new else ("remains", "yellow", text) for is_new, text in findings),
    ]
    if fix.has_grown:
        lines.append(("worse", "red", f"the new model is {size(fix.new_size_bytes - fix.old_size_bytes)} larger"))
    elif not fix.remaining:
        lines.append(("check", "green", "finds nothing in the new model"))
    for label, style, text in lines:
        print(f"{styled(label.ljust(9), style, stream)} {printable(text)}", file=stream)
