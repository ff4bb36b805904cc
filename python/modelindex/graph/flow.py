"""What a drawing shows, whichever framework it comes from: nodes in order, each after those that it reads."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from modelindex.formats.graph import Graph, Node, Value


@dataclass(eq=False)
class Group:
    """A box around nodes: a method, the body of a branch or loop, or the part that a delegate runs."""

    label: str
    parent: Group | None = None
    caller: Vertex | None = None
    delegate: str | None = None


@dataclass(eq=False)
class Vertex:
    """What is drawn for a node, a port, a module or a summary."""

    title: str
    kind: Literal["operator", "input", "output", "module", "summary"] = "operator"
    name: str = ""
    module: str = ""
    """The path of the module that makes the call."""
    aliases: Sequence[str] = ()
    """More names that `around` finds it by."""
    notes: list[str] = field(default_factory=list)
    weights: list[Value] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)
    sources: list[Vertex] = field(default_factory=list, repr=False)
    group: Group | None = field(default=None, repr=False)
    marked: bool = False

    @property
    def groups(self) -> list[Group]:
        """The boxes around this node, outermost first."""
        found, group = [], self.group
        while group is not None:
            found.append(group)
            group = group.parent
        return found[::-1]

    @property
    def delegate(self) -> str | None:
        return next((group.delegate for group in self.groups if group.delegate), None)


@dataclass
class Flow:
    nodes: list[Vertex]
    is_tree: bool = False
    """Edges lead from a module to its children, and nodes are in depth-first order."""


def type_of(value: Value) -> str:
    dims = "" if value.shape is None else f"[{', '.join(map(str, value.shape))}]"
    return f"{value.dtype or ''} {dims}".strip()


def to_flow(graphs: Sequence[Graph]) -> Flow:
    """Several graphs get a box each."""
    flow = Flow([])
    for graph in graphs:
        _Builder(flow, graph).add_graph(graph, Group(graph.name) if len(graphs) > 1 else None)
    return flow


class _Builder:
    def __init__(self, flow: Flow, main: Graph) -> None:
        self._vertices = flow.nodes
        bodies = [main, *(body for node in main.walk() for body in node.subgraphs)]
        self._used = {*main.users, *(value for body in bodies for value in (*body.outputs, *body.body.mutations))}
        self._writers: dict[Value, list[Vertex]] = {}
        self._partitions: dict[tuple[Group | None, str], Group] = {}

    def add_graph(self, graph: Graph, group: Group | None) -> None:
        """A port is added unless an operator of the graph stands for it."""
        fed = {value for node in graph.nodes if node.kind == "input" for value in node.outputs}
        for value in (*graph.inputs, *graph.body.implicit_inputs):
            if value not in fed:
                self._add(Vertex("input", "input", results=[value], group=group), [])
                self._writers[value] = self._vertices[-1:]
        for node in graph.nodes:
            if node.inputs or node.subgraphs or not (node.outputs and all(value.stored for value in node.outputs)):
                self._add_node(node, group)  # a weight is listed inside each node that reads it
        returned = () if any(node.kind == "output" for node in graph.nodes) else graph.outputs
        for title, values in (("mutation", graph.body.mutations), ("output", returned)):
            for value in values:
                self._add(Vertex(title, "output", results=[value], group=group), [value])

    def _add(self, vertex: Vertex, reads: list[Value]) -> None:
        for value in dict.fromkeys(reads):
            vertex.sources += self._writers.get(value, ())
            if value.stored and value not in vertex.results:
                vertex.weights.append(value)
        self._vertices.append(vertex)

    def _add_node(self, node: Node, group: Group | None) -> None:
        vertex = Vertex(
            node.operator, "operator" if node.kind == "move" else node.kind, node.name or "", node.module or ""
        )
        vertex.aliases, vertex.group = [_instructions([index]) for index in node.instructions], group
        # By-products that nothing reads, such as a batch norm's saved mean, are left out.
        results = [value for value in node.outputs if not value.stored and value.kind not in ("feed", "fetch")]
        vertex.results = [value for value in results if value in self._used] or results[:1]
        if node.kind == "output" and not vertex.results:
            vertex.results = node.inputs
        if node.delegate and not vertex.delegate:
            label = f"{node.delegate}, {_instructions(node.instructions)}" if node.instructions else node.delegate
            vertex.group = self._partitions.setdefault((group, label), Group(label, group, delegate=node.delegate))
        if node.may_be_outside:
            vertex.notes.append("or not delegated")
        elif node.instructions and not node.delegate:
            vertex.notes.append(_instructions(node.instructions))
        if not node.inputs:
            vertex.notes += [f"= {value}" for name, value in node.arguments if name == "value"]
            vertex.notes += [
                f"if {value}" for _, value in node.arguments[:1] if node.subgraphs and isinstance(value, bool)
            ]
        self._add(vertex, node.inputs)
        for body in node.subgraphs:
            first = len(self._vertices)
            if body.nodes or body.outputs:
                self.add_graph(body, Group(body.name, vertex.group, vertex))
            for entry in self._vertices[first : first + 1]:
                entry.sources.append(vertex)
        for value in node.outputs:
            self._writers[value] = [*self._writers.get(value, ()), vertex] if node.kind == "move" else [vertex]


def _instructions(indexes: Sequence[int]) -> str:
    return f"instruction{'s' * (len(indexes) > 1)} {', '.join(map(str, indexes))}"
