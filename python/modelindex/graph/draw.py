"""`draw`: from a model file to DOT, and from there to a picture."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache
from pathlib import Path

from modelindex.errors import DamagedError, FormatError, RefusedError, UsageError
from modelindex.formats.graph import Graph, collecting_graphs
from modelindex.formats.torch import bytecode, lite_flatbuffer
from modelindex.graph.collapse import collapse, overview
from modelindex.graph.dot import to_dot
from modelindex.graph.flow import Flow, to_flow
from modelindex.graph.focus import focus
from modelindex.graph.modules import module_tree
from modelindex.inspection.inspect import inspect
from modelindex.outputs import require_replaceable
from modelindex.paths import PathLike
from modelindex.schema import Artifact
from modelindex.storage import Target, open_model
from modelindex.storage.urls import path_or_url
from modelindex.storage.writing import replacing

_LITE_READERS = {"torch_lite": bytecode.read_zip, "torch_lite_flatbuffer": lite_flatbuffer.read_module}
_ON_REQUEST = ("constant", "exported", "recorded", "function")
"""Kinds of graph that are drawn only when they are named, or when there is no other."""
_MODULES = "modules"
DEFAULT_DEPTH = 3
_MOST_NODES = 300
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
        picture = self.render(format_of(path))
        require_replaceable(target := path_or_url(path))
        with replacing(target) as draft:
            draft.write_bytes(picture)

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
    max_nodes: int | None = None,
) -> Drawing:
    """Draw a model's operators, or its module tree if it has no graph or `graph` is `modules`.

    `graph` picks one method or graph. `around` keeps what lies within `depth` steps of a name or glob. More than
    `max_nodes` nodes are collapsed, unless that is 0. Without it, so are the repeated blocks of all but small graphs.
    """
    if depth < 0 or (max_nodes and max_nodes < _FEWEST_NODES):
        raise UsageError(f"the depth must be 0 or more, and the most nodes 0 (no limit) or at least {_FEWEST_NODES}")
    with collecting_graphs() as graphs:
        model = inspect(target)
    is_path = isinstance(target, str | os.PathLike)
    try:
        flow = _flow(model.path if is_path else target, model, graphs, graph)
    except RecursionError:
        raise RefusedError("the graph is nested too deeply to draw") from None
    if around is not None:
        flow = focus(flow, around, depth)
    count = len(flow.nodes)
    if max_nodes is None:
        flow = overview(flow, _MOST_NODES) if around is None else collapse(flow, _MOST_NODES)
    elif max_nodes:
        flow = collapse(flow, max_nodes)
    title = [model.path.rpartition("/")[2] if is_path else model.format, graph, around and f"around {around}"]
    return Drawing(to_dot(flow, ", ".join(filter(None, title))), count, len(flow.nodes), model.error)


def _flow(target: Target, model: Artifact, graphs: list[Graph], name: str | None) -> Flow:
    if model.error and not model.graphs:
        raise (RefusedError if model.status == "refused" else DamagedError)(f"cannot draw the model: {model.error}")
    if model.format in _LITE_READERS and name != _MODULES:
        graphs = lite_graphs(target, model.format)
    if name is not None and (chosen := [graph for graph in graphs if name in _names(graph)]):
        return to_flow(chosen[:1])
    if name not in (None, _MODULES):
        raise UsageError(f"the model has no graph {name!r}; it has: {', '.join([*(g.name for g in graphs), _MODULES])}")
    if graphs and name is None:
        return to_flow([graph for graph in graphs if graph.kind not in _ON_REQUEST] or graphs)
    tree = module_tree(target, model)
    if not (model.tensors or tree.nodes[0].notes):
        raise FormatError(f"this {model.format} file has no graph, modules or tensors to draw")
    return tree


def lite_graphs(target: Target, format: str) -> list[Graph]:
    """Their rows need no graph, so `inspect` gives none."""
    return bytecode.graphs_of(_LITE_READERS[format](open_model(target).source), _arity)


def _names(graph: Graph) -> Iterator[str]:
    """An ETRecord stores an only method as `forward`, whatever its name."""
    yield graph.name
    if graph.kind == "edge":
        yield from (step.method for step in graph.body.instructions[:1])


@cache
def _arity(operator: str) -> int | None:
    """As the releases that wrote bytecode 5 and older have it, or else the first release that knows the operator."""
    from modelindex.checks.runtimes.releases import releases_of

    for release in sorted(releases_of("torch"), key=lambda facts: facts.versions.get("bytecode", (0, 0))[1] < 5):
        if release.operators and operator in release.operators:
            return len(release.operators[operator].split())
    return None
