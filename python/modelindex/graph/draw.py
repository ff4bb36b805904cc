"""`draw`: from a model file to DOT, and from there to a picture."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import partial
from pathlib import Path

from modelindex.errors import DamagedError, FormatError, RefusedError, UsageError
from modelindex.formats.paddle.layout import PROGRAM_FORMATS
from modelindex.graph.collapse import collapse
from modelindex.graph.dot import to_dot
from modelindex.graph.exported import etrecord_graphs, pt2_graphs
from modelindex.graph.flow import Flow, FlowBuilder, Graphs
from modelindex.graph.focus import neighbourhood
from modelindex.graph.modules import module_tree
from modelindex.graph.paddle import paddle_graphs
from modelindex.graph.pte import bundle_graphs, pte_graphs
from modelindex.inspection.inspect import inspect
from modelindex.paths import PathLike
from modelindex.schema import Artifact
from modelindex.storage import Target

_READERS: dict[str | None, Callable[[Target], Graphs]] = {
    **{format: partial(paddle_graphs, format) for format in PROGRAM_FORMATS},
    "etrecord": etrecord_graphs,
    "torch_export": pt2_graphs,
    "executorch_pte": pte_graphs,
    "executorch_bundled": bundle_graphs,
}
DEFAULT_DEPTH, DEFAULT_MAX_NODES = 3, 300
_FEWEST_NODES = 10


class Picture(StrEnum):
    dot = "dot"
    svg = "svg"
    png = "png"
    pdf = "pdf"


@dataclass
class Drawing:
    """A model's graph as DOT. In a notebook, it shows itself."""

    dot: str = field(repr=False)
    node_count: int
    """Before any were collapsed."""
    drawn_count: int
    damage: str | None = None
    """What is wrong with a model that could be drawn all the same."""

    def render(self, format: str) -> bytes:
        """`dot`, or with the `graph` extra `svg`, `png` or `pdf`."""
        if format not in Picture.__members__:
            raise UsageError(f"cannot draw as {format!r}: choose one of {', '.join(Picture)}")
        if format == "dot":
            return self.dot.encode()
        try:
            import pygraphviz
        except ImportError:
            raise UsageError(f"{format} needs Graphviz: pip install pygraphviz, or write a .dot file") from None
        return bytes(pygraphviz.AGraph(string=self.dot).draw(format=str(format), prog="dot"))

    def save(self, path: PathLike) -> None:
        """In the format that the suffix names."""
        Path(path).write_bytes(self.render(format_of(path)))

    def _repr_svg_(self) -> str:
        return self.render("svg").decode()


def format_of(path: PathLike) -> Picture:
    suffix = Path(path).suffix.lower().removeprefix(".").replace("gv", "dot")
    if suffix not in Picture.__members__:
        raise UsageError(f"cannot tell the format of {path}: end its name in .dot, .svg, .png or .pdf")
    return Picture(suffix)


def draw(
    target: Target,
    *,
    graph: str | None = None,
    around: str | None = None,
    depth: int = DEFAULT_DEPTH,
    max_nodes: int = DEFAULT_MAX_NODES,
) -> Drawing:
    """Draw a model's operators, or its module tree if it has no graph that can be drawn.

    `graph` picks one method or graph. `around` keeps what lies within `depth` steps of a name or glob. More than
    `max_nodes` nodes are collapsed, unless that is 0.
    """
    if depth < 0 or (max_nodes and max_nodes < _FEWEST_NODES):
        raise UsageError(f"the depth must be 0 or more, and the most nodes 0 (no limit) or at least {_FEWEST_NODES}")
    model = inspect(target)
    is_path = isinstance(target, str | os.PathLike)
    try:
        flow = _flow(model.path if is_path else target, model, graph)
    except RecursionError:
        raise RefusedError("the graph is nested too deeply to draw") from None
    if around is not None:
        flow = neighbourhood(flow, around, depth)
    count = len(flow.nodes)
    if max_nodes:
        flow = collapse(flow, max_nodes)
    title = [model.path.rpartition("/")[2] if is_path else model.format, graph, around and f"around {around}"]
    return Drawing(to_dot(flow, ", ".join(filter(None, title))), count, len(flow.nodes), model.error)


def _flow(target: Target, model: Artifact, name: str | None) -> Flow:
    if model.error and not model.graphs:
        raise (RefusedError if model.status == "refused" else DamagedError)(f"cannot draw the model: {model.error}")
    if model.format not in _READERS:
        if name is not None:
            raise UsageError(f"a {model.format} file is drawn as one module tree, so there is no graph to pick")
        tree = module_tree(target, model)
        if not (model.tensors or tree.nodes[0].notes):
            raise FormatError(f"this {model.format} file has no graph, modules or tensors to draw")
        return tree

    graphs = _READERS[model.format](target)
    every = {**graphs.main, **graphs.others}
    if name is not None and name not in every:
        raise UsageError(f"the model has no graph {name!r}; it has: {', '.join(every)}")
    chosen = graphs.main if name is None else {name: every[name]}
    if not chosen:
        raise FormatError(f"this {model.format} file has no graph to draw")
    builder = FlowBuilder()
    for label, add in chosen.items():
        with builder.scope(label if len(chosen) > 1 else None):
            add(builder)
    return builder.flow
