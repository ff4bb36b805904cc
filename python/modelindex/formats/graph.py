"""The operator graph that every format with one decodes to, and its rows.

A graph's ports and operator counts are read at once. Its nodes are read on first use, and a crawl asks for few.
"""

from __future__ import annotations

import re
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from modelindex import schema

_FRAME = r'(?m)^ *File "(.*)", line (\d{1,9}), in (.*)(?:\n(?! *File ")(.*))?'
_LIBRARY_FILE = r"(^|/)(torch|torchao|executorch/(exir|backends))/|^<"
_STRUCT_CODES = {"bool": "?", "int32": "i", "int64": "q", "float32": "f", "float64": "d"}
MAX_LITERAL_BYTES = 64
_collected: ContextVar[list[Graph] | None] = ContextVar("graphs", default=None)


class Value(Struct, eq=False, gc=False):
    """What nodes pass to each other: one object for each value of the file. It may be written more than once."""

    name: str = ""
    dtype: str | None = None
    shape: Sequence[int | str] | None = None
    """A dynamic size is its symbol, or -1."""
    kind: str = "tensor"
    stored: str | None = None
    """For a weight, its `tensors.name`, or its `tensors.storage` if it has no name."""
    id: str = ""
    """Its number in a file that numbers its values, as `%7`."""
    literal: list[Any] | None = None
    """The elements of a tiny constant that ONNX or TFLite passes as a tensor: a flag, axes or a shape."""

    @property
    def label(self) -> str:
        return (self.stored or self.name) if self.name else self.id

    @property
    def sizes(self) -> list[int] | None:
        """The shape, with -1 for every dynamic size."""
        return None if self.shape is None else [-1 if isinstance(size, str) else size for size in self.shape]


class Frame(NamedTuple):
    """A line of the model's source."""

    file: str
    line: int
    function: str
    code: str


class Node(Struct, eq=False):
    """A call of an operator."""

    operator: str
    arguments: list[tuple[str, object]]
    """Each is a `Value`, a `Graph`, a literal or a list of these. The name is empty where the file has none."""
    outputs: list[Value]
    name: str | None = None
    kind: Literal["operator", "input", "output", "move"] = "operator"
    """Some formats have operators for their ports. A move ends a branch, so its output has other writers too."""
    delegate: str | None = None
    instructions: tuple[int, ...] = ()
    """The ExecuTorch instruction that runs it; several if the file does not tell which."""
    may_be_outside: bool = False
    """It counts as delegated, and one of its instructions is a kernel call."""
    debug_handle: int | None = None
    module: str | None = None
    """The path of the innermost `nn.Module` that made the call."""
    stack_trace: str | None = None

    @property
    def inputs(self) -> list[Value]:
        return list(values_in(value for _, value in self.arguments))

    @property
    def subgraphs(self) -> list[Graph]:
        """The branches or body of control flow, or what a delegate call runs."""
        return [value for _, value in self.arguments if isinstance(value, Graph)]

    @property
    def frames(self) -> list[Frame]:
        """Outermost first."""
        found = re.findall(_FRAME, self.stack_trace or "")
        return [Frame(file, int(line), function, code.strip()) for file, line, function, code in found]

    @property
    def source(self) -> Frame | None:
        """The innermost line of the model's own code, or else of torch's."""
        frames = self.frames
        return next(reversed([frame for frame in frames if not re.search(_LIBRARY_FILE, frame.file)] or frames), None)


class Instruction(Struct):
    """A step of the ExecuTorch runtime, as a profile or an error message numbers it, with the nodes that it runs."""

    method: str
    index: int
    delegate: str | None
    kernel: str | None
    """For an ETRecord, known only from the inferred program."""
    debug_handles: list[int]
    nodes: list[Node] = []

    @property
    def operators(self) -> list[str]:
        return [node.operator for node in self.nodes]

    @property
    def sources(self) -> list[Frame]:
        """The lines of the model's source, each once."""
        return list(dict.fromkeys(frame for node in self.nodes if (frame := node.source)))


class Body(NamedTuple):
    """The part of a graph that is read on first use."""

    nodes: list[Node]
    """Each comes after those whose outputs it reads."""
    weights: Sequence[Value] = ()
    """The stored tensors that the graph declares, whether or not a node reads them."""
    implicit_inputs: Sequence[Value] = ()
    """What a graph that declares no inputs must be given."""
    mutations: Sequence[Value] = ()
    """Results that are written back to a buffer or an input."""
    instructions: Sequence[Instruction] = ()
    """Of an ETRecord's edge graph."""


@dataclass(eq=False)
class Graph:
    """A method, an entry point, or the body of a branch, loop or delegate call. A body sees the values around it."""

    name: str
    inputs: Sequence[Value] = ()
    outputs: Sequence[Value] = ()
    read: Callable[[], Body] | None = field(default=None, repr=False)
    """None for a format whose operators are only counted."""
    kind: str = "body"
    operators: Mapping[str | None, Mapping[str, int]] = field(default_factory=dict, repr=False)
    """The calls of each operator, those in bodies too, by the delegate that runs them. Empty in a body."""
    delegate_calls: Mapping[str, int] = field(default_factory=dict, repr=False)
    node_count: int | None = None
    """Where the format counts otherwise than `operators`."""
    read_calls: Callable[[Set[str]], Iterable[Node]] | None = field(default=None, repr=False)
    """A quicker way to the calls of a few operators, in a graph without bodies."""

    @cached_property
    def body(self) -> Body:
        return self.read() if self.read else Body([])

    @property
    def nodes(self) -> list[Node]:
        return self.body.nodes

    def select(self, operators: Set[str]) -> Iterable[Node]:
        """The calls of these operators, and perhaps other nodes. If any call is in a body, then all nodes."""
        if not operators:
            return ()
        return self.read_calls(operators) if self.read_calls else self.nodes

    def walk(self) -> Iterator[Node]:
        """Every node, those of subgraphs too."""
        return walk(self.nodes)

    @cached_property
    def users(self) -> dict[Value, list[Node]]:
        """The nodes that read each value. One that is unused, or is only returned, is no key."""
        found = defaultdict(list)
        for node in self.walk():
            for value in dict.fromkeys(node.inputs):
                found[value].append(node)
        return dict(found)


def subgraph(name: str, inputs: Sequence[Value], outputs: Sequence[Value], body: Body) -> Graph:
    return Graph(name, inputs, outputs, lambda: body)


def walk(nodes: Iterable[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        for graph in node.subgraphs:
            yield from graph.walk()


def values_in(items: Iterable[object]) -> Iterator[Value]:
    for item in items:
        if isinstance(item, Value):
            yield item
        elif isinstance(item, list):
            yield from values_in(item)


def unpack_literal(dtype: str | None, data: bytes) -> list[Any] | None:
    code = _STRUCT_CODES.get(dtype or "")
    if not (code and data) or len(data) % struct.calcsize(f"<{code}"):
        return None
    return [number for (number,) in struct.iter_unpack(f"<{code}", data)]


def add_graph(artifact: schema.Artifact, graph: Graph) -> None:
    """Add its rows of `graphs`, `operators`, `delegates` and `ports`."""
    name, count = graph.name, graph.node_count
    if count is None and graph.operators:
        count = sum(sum(calls.values()) for calls in graph.operators.values())
    artifact.graphs.append(schema.Graph(name, graph.kind, count))
    for delegate, calls in graph.operators.items():
        artifact.operators += [schema.Operator(name, operator, times, delegate) for operator, times in calls.items()]
    artifact.delegates += [schema.Delegate(name, *calls) for calls in graph.delegate_calls.items()]
    add_ports(artifact, graph)
    if graph.read and (collected := _collected.get()) is not None:
        collected.append(graph)


def add_ports(artifact: schema.Artifact, graph: Graph) -> None:
    sides: dict[Literal["input", "output"], Sequence[Value]] = {"input": graph.inputs, "output": graph.outputs}
    artifact.ports += [
        schema.Port(graph.name, direction, position, value.name or None, value.dtype, value.sizes)
        for direction, values in sides.items()
        for position, value in enumerate(values)
        if value.dtype or graph.kind != "constant"
    ]


@contextmanager
def collecting_graphs() -> Iterator[list[Graph]]:
    """The graphs of what is decoded in this block, so that a caller of `inspect` need not decode the file again."""
    graphs: list[Graph] = []
    token = _collected.set(graphs)
    try:
        yield graphs
    finally:
        _collected.reset(token)
