import sys
from pathlib import Path

import click

from modelindex.cli.options import PATH, output_option
from modelindex.cli.output import note, require_no_input
from modelindex.errors import UsageError
from modelindex.graph.draw import DEFAULT_DEPTH, DEFAULT_MAX_NODES, Picture, draw, format_of
from modelindex.storage.writing import replacing


@click.command
@click.argument("file", metavar="FILE", type=PATH)
@output_option
@click.option("--format", type=click.Choice(Picture), help="[default: that of --output's suffix, or dot]")
@click.option("--graph", "name", metavar="NAME", help="Only this method or graph.")
@click.option("--around", metavar="NAME", help="Only what is near an operator, value or module; globs work.")
@click.option(
    "--depth", type=int, default=DEFAULT_DEPTH, show_default=True, metavar="N", help="How many steps --around reaches."
)
@click.option(
    "--max-nodes",
    type=int,
    default=DEFAULT_MAX_NODES,
    show_default=True,
    metavar="N",
    help="Collapse a larger graph; 0 draws every node.",
)
def graph(
    file: str,
    output: Path | None,
    format: Picture | None,
    name: str | None,
    around: str | None,
    depth: int,
    max_nodes: int,
) -> None:
    """Paddle, ETRecord, .pt2 and .pte files show their operators, values and shapes, with delegated parts shaded.
    TorchScript and checkpoints show their module tree. SVG, PNG and PDF need the extra `graph`.

    For Paddle, FILE may be a prefix or a folder.

    \b
    Examples:
      modelindex graph model.pte -o model.svg
      modelindex graph inference.pdmodel --around conv2d_7.w_0 -o part.png
    """
    if str(output) in ("-", "/dev/stdout"):
        output = None
    if output:
        require_no_input(output)
    format = format or (format_of(output) if output else Picture.dot)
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
        note(f"the model is damaged: {drawing.damage}")
    if drawing.drawn_count < drawing.node_count:
        counts = f"{drawing.node_count:,} nodes are drawn as {drawing.drawn_count:,}"
        note(f"{counts}; see a part with --around NAME, or all with --max-nodes 0")
