import sys
from pathlib import Path
from typing import Annotated

import typer

from modelindex.cli.options import OutputOption
from modelindex.drafts import replacing
from modelindex.errors import UsageError
from modelindex.render.graph.drawing import DEFAULT_DEPTH, DEFAULT_MAX_NODES, Picture, draw, format_of
from modelindex.render.text import printable


def graph(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A model; for Paddle also a prefix or folder.")],
    output: OutputOption = None,
    format: Annotated[Picture | None, typer.Option(help="[default: that of --output's suffix, or dot]")] = None,
    name: Annotated[str | None, typer.Option("--graph", metavar="NAME", help="Only this method or graph.")] = None,
    around: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only what is near an operator, value or module; globs work.")
    ] = None,
    depth: Annotated[int, typer.Option(metavar="N", help="How many steps --around reaches.")] = DEFAULT_DEPTH,
    max_nodes: Annotated[
        int, typer.Option(metavar="N", help="Collapse a larger graph; 0 draws every node.")
    ] = DEFAULT_MAX_NODES,
) -> None:
    """Paddle, ETRecord, .pt2 and .pte files show their operators, values and shapes, with delegated parts shaded.
    TorchScript and checkpoints show their module tree. SVG, PNG and PDF need: pip install 'modelindex[graph]'

    \b
    Examples:
      modelindex graph model.pte -o model.svg
      modelindex graph inference.pdmodel --around conv2d_7.w_0 -o part.png
    """
    if str(output) in ("-", "/dev/stdout"):
        output = None
    format = format or (format_of(output) if output else Picture.dot)
    if output and output.exists() and Path(file).exists() and output.samefile(file):
        raise UsageError(f"{output} is the model itself: choose another name for the drawing")
    if output is None and format in (Picture.png, Picture.pdf) and sys.stdout.isatty():
        raise UsageError(f"a {format} is no text for a terminal: name a file with --output")
    drawing = draw(file, graph=name, around=around, depth=depth, max_nodes=max_nodes)
    picture = drawing.render(format)
    if output:
        with replacing(output) as draft:
            draft.write_bytes(picture)
    else:
        sys.stdout.buffer.write(picture)
    if drawing.damage:
        print(f"note: the model is damaged: {printable(drawing.damage)}", file=sys.stderr)
    if drawing.drawn_count < drawing.node_count:
        counts = f"{drawing.node_count:,} nodes are drawn as {drawing.drawn_count:,}"
        print(f"note: {counts}; see a part with --around NAME, or all with --max-nodes 0", file=sys.stderr)
