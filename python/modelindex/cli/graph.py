import sys
from typing import Annotated

from typer import Argument, Option

from modelindex.cli.output import Destination, note
from modelindex.errors import UsageError
from modelindex.graph.draw import DEFAULT_DEPTH, Picture, draw, format_of
from modelindex.storage.writing import replacing


def graph(
    *,
    file: Annotated[str, Argument(metavar="FILE", hidden=True)],
    output: Destination,
    format: Annotated[Picture | None, Option(description="[default: that of --output's suffix, or dot]")] = None,
    name: Annotated[str | None, Option("--graph", metavar="NAME", description="Only this method or graph.")] = None,
    around: Annotated[
        str | None, Option(metavar="NAME", description="Only what is near an operator, value or module; globs work.")
    ] = None,
    depth: Annotated[int, Option(metavar="N", description="How many steps --around reaches.")] = DEFAULT_DEPTH,
    max_nodes: Annotated[
        int | None, Option(metavar="N", description="Collapse only a larger graph; 0 draws every node.")
    ] = None,
) -> None:
    """ONNX, TFLite, lite, Paddle, ETRecord, .pt2 and .pte files show their operators, values and shapes, with delegated
    parts shaded. TorchScript and checkpoints show their module tree. SVG, PNG and PDF need the extra `graph`.

    For Paddle, FILE may be a prefix or a folder.

    \b
    Examples:
      modelindex graph model.pte -o model.svg
      modelindex graph inference.pdmodel --around conv2d_7.w_0 -o part.png
    """
    format = format or (format_of(output.file) if output.file else Picture.dot)
    if output.file is None and format in (Picture.png, Picture.pdf) and sys.stdout.isatty():
        raise UsageError(f"a {format} is no text for a terminal: name a file with --output")
    drawing = draw(file, graph=name, around=around, depth=depth, max_nodes=max_nodes)
    picture = drawing.render(format)
    if output.file:
        with replacing(output.file) as draft:
            draft.write_bytes(picture)
    else:
        sys.stdout.buffer.write(picture)
    if drawing.damage:
        note(f"the model is damaged: {drawing.damage}")
    if drawing.drawn_count < drawing.node_count:
        counts = f"{drawing.node_count:,} nodes are drawn as {drawing.drawn_count:,}"
        note(f"{counts}; see a part with --around NAME, or all with --max-nodes 0")
