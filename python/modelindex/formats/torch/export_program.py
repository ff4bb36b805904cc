"""An exported program as typed values, for scripts and for display."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from msgspec import Raw

from modelindex._native import Source
from modelindex.errors import DamagedError, FormatError
from modelindex.formats import scan as scanner
from modelindex.formats.torch import export_schema as document
from modelindex.formats.torch.export_schema import DelegateOf, Document, dtype_name, parse
from modelindex.stubs import Array

_FRAME = re.compile(r'^ *File "(.*)", line (\d{1,9}), in (.*)(?:\n(?! *File ")(.*))?', re.MULTILINE)
_LIBRARY_FILE = re.compile(r"(^|/)(torch|torchao|executorch/(exir|backends))/|^<")


@dataclass(frozen=True)
class Value:
    """A value that flows through a graph. Only a tensor has a dtype and a shape; a symbolic size is its expression."""

    name: str | None
    dtype: str | None = None
    shape: tuple[int | str, ...] | None = None


@dataclass(frozen=True)
class Frame:
    """A line of the model's source."""

    file: str
    line: int
    function: str
    code: str


@dataclass
class Node:
    """A call of an operator."""

    name: str | None
    operator: str
    arguments: list[tuple[str, object]]
    """Names and values: a `Value`, a `Graph`, a constant, or a list of these."""
    outputs: list[Value]
    debug_handle: int | None
    delegate: str | None
    module: str | None
    """The path of the innermost `nn.Module` that made the call."""
    stack_trace: str | None = field(repr=False)

    @property
    def inputs(self) -> list[Value]:
        return [item for item in _leaves([value for _, value in self.arguments]) if isinstance(item, Value)]

    @property
    def subgraphs(self) -> list[Graph]:
        """The branches or body of control flow, or what a delegate call runs."""
        return [value for _, value in self.arguments if isinstance(value, Graph)]

    @property
    def frames(self) -> list[Frame]:
        """Outermost first."""
        found = _FRAME.findall(self.stack_trace or "")
        return [Frame(file, int(line), function, code.strip()) for file, line, function, code in found]

    @property
    def source(self) -> Frame | None:
        """The innermost line of the model's own code, or else of torch's."""
        frames = self.frames
        return next(reversed([frame for frame in frames if not _LIBRARY_FILE.search(frame.file)] or frames), None)


@dataclass
class Graph:
    """Nodes in the order of their calls. The inputs include the stored tensors."""

    name: str
    inputs: list[Value]
    outputs: list[Value]
    nodes: list[Node] = field(repr=False)

    def walk(self) -> Iterator[Node]:
        """Every node, those of subgraphs too."""
        for node in self.nodes:
            yield node
            for graph in node.subgraphs:
                yield from graph.walk()


@dataclass
class ExportedProgram:
    """A graph with its weights. A weight is not read until its `.numpy()` is called."""

    graph: Graph
    inputs: list[Value]
    outputs: list[Value]
    stored: dict[str, str] = field(repr=False)
    """The key in `state_dict` or `constants`, by the name of each input of the graph that holds a stored tensor."""
    state_dict: dict[str, Any] = field(repr=False)
    constants: dict[str, Any] = field(repr=False)
    example_inputs: Any = field(repr=False)
    """`(args, kwargs)` with numpy arrays, or None."""
    range_constraints: dict[str, tuple[int | None, int | None]]
    schema_version: str
    opset_version: dict[str, int]


def build_program(
    name: str,
    found: Document,
    *,
    state_dict: dict[str, Any],
    constants: dict[str, Any],
    example_inputs: Source | None,
    placement: DelegateOf | None = None,
) -> ExportedProgram:
    signature = found.graph_module.signature
    builder = _Builder(found.graph, placement)
    return ExportedProgram(
        graph=builder.graph(name),
        inputs=[builder.value(value) for value in signature.inputs],
        outputs=[builder.value(value) for value in signature.outputs],
        stored=signature.stored,
        state_dict=state_dict,
        constants=constants,
        example_inputs=load_values(example_inputs),
        range_constraints={
            symbol: (_bound(limits.get("min_val")), _bound(limits.get("max_val")))
            for symbol, limits in found.range_constraints.items()
        },
        schema_version=found.version,
        opset_version=found.opset_version,
    )


def load_weights(source: Source | None) -> dict[str, Any]:
    weights = scanner.load(source) if source is not None and source.size else {}
    if not isinstance(weights, dict):
        raise DamagedError("a state dict is no dictionary")
    return weights


def load_values(source: Source | None) -> Any:
    """A saved value, with each tensor as a numpy array; one that numpy cannot hold stays an `Array`."""
    converted: dict[int, object] = {}

    def convert(value: object) -> object:
        if id(value) not in converted:
            converted[id(value)] = value  # a container that holds itself ends here
            if isinstance(value, Array):
                with suppress(FormatError):
                    converted[id(value)] = value.numpy()
            elif isinstance(value, dict):
                converted[id(value)] = {key: convert(item) for key, item in value.items()}
            elif isinstance(value, list | tuple):
                converted[id(value)] = type(value)(map(convert, value))
        return converted[id(value)]

    return convert(scanner.load(source)) if source is not None and source.size else None


@dataclass
class _Builder:
    source: document.Graph
    placement: DelegateOf | None
    values: dict[str | None, Value] = field(default_factory=dict)

    def graph(self, name: str) -> Graph:
        nodes = [self.node(node) for node in self.source.nodes]
        return Graph(name, self.values_in(self.source.inputs), self.values_in(self.source.outputs), nodes)

    def node(self, node: document.Node) -> Node:
        graphs = [_Builder(item.graph, self.placement).graph(item.name) for item in node.subgraphs()]
        inputs = parse(node.inputs, list[dict[str, Any]])
        arguments = [(str(item.get("name")), self.argument(item.get("arg"), graphs)) for item in inputs]
        backend = self.placement(node) if self.placement else None
        if module := node.lowered():
            backend = module.backend_id
            arguments[0] = arguments[0][0], _Builder(module.original_module.graph, lambda _: backend).graph(backend)
        outputs = self.values_in(node.outputs)
        return Node(
            name=node.name or next((value.name for value in outputs), None),
            operator=node.operator,
            arguments=arguments,
            outputs=outputs,
            debug_handle=node.debug_handle,
            delegate=backend,
            module=node.module,
            stack_trace=node.stack_trace,
        )

    def value(self, name: str | None) -> Value:
        if name not in self.values:
            if meta := self.source.tensor(name):
                shape = tuple(size.as_expr.expr_str if size.as_expr else size.number for size in meta.sizes)
                self.values[name] = Value(name, dtype_name(meta.dtype), shape)
            else:
                self.values[name] = Value(name)
        return self.values[name]

    def values_in(self, arguments: Raw) -> list[Value]:
        found = [self.argument(item, []) for item in parse(arguments, list[dict[str, Any]])]
        return [item for item in _leaves(found) if isinstance(item, Value)]

    def argument(self, union: object, graphs: list[Graph]) -> object:
        """A union is an object with one member that is not null. Each graph among them is the next of `graphs`."""
        members = union.items() if isinstance(union, dict) else ()
        match next((member for member in members if member[1] is not None), ("as_none", None)):
            case "as_none", _:
                return None
            case "as_graph", _:
                return graphs.pop(0) if graphs else None
            case "as_tensor" | "as_custom_obj", {"name": str(name)}:
                return self.value(name)
            case "as_tensor" | "as_name" | "name", str(name):
                return self.value(name)
            case "as_float", number:
                return _float(number)
            case "as_floats", list(numbers):
                return [_float(number) for number in numbers]
            case "as_scalar_type", int(code):
                return dtype_name(code)
            case "as_sym_int" | "as_sym_bool" | "as_sym_float" | "as_optional_tensor", inner:
                return self.argument(inner, graphs)
            case _, list(items):
                return [self.argument(item, graphs) if isinstance(item, dict) else item for item in items]
            case _, constant:
                return constant
        return None


def _float(number: Any) -> Any:
    return float(number) if number in ("Infinity", "-Infinity", "NaN") else number


def _bound(limit: object) -> int | None:
    return limit if isinstance(limit, int) else None


def _leaves(items: list[Any]) -> Iterator[object]:
    for item in items:
        if isinstance(item, list):
            yield from _leaves(item)
        else:
            yield item
