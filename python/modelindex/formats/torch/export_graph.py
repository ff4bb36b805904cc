"""The JSON of an exported program as a graph."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from functools import partial
from typing import Any, Protocol

from msgspec import Raw

from modelindex.formats.graph import Body, Graph, Instruction, Node, Value, subgraph, values_in
from modelindex.formats.torch import export_schema as json
from modelindex.formats.torch.export_schema import CALL_DELEGATE, Document, dtype_name, parse

_OBJECTS = list[dict[str, Any]]


class Placer(Protocol):
    """Knows where the nodes of an ETRecord's edge graph run."""

    def delegates(self, nodes: list[json.Node]) -> Sequence[str | None]: ...
    def place(self, nodes: list[Node]) -> list[Instruction]: ...


class GraphReader:
    def __init__(self, source: json.Graph, signature: json.Signature | None = None) -> None:
        self._source, self._signature = source, signature or json.Signature()
        self._values: dict[str | None, Value] = {}
        self.lowered: list[Document] = []
        """What its delegate calls run, if it was recorded after delegation. Filled by `graph`."""
        self.placed: list[tuple[json.Node, str | None]] = []
        """Each node with its delegate. Filled by `graph`."""

    @property
    def inputs(self) -> list[Value]:
        return list(map(self._value, self._signature.inputs))

    def graph(self, name: str, kind: str, placer: Placer | None = None) -> Graph:
        nodes = self._source.walk()
        delegates = placer.delegates(nodes) if placer else [None] * len(nodes)
        calls = [(delegate, node.operator) for delegate, node in zip(delegates, nodes, strict=True)]
        for place, node in enumerate(nodes):
            if node.target.endswith(CALL_DELEGATE) and (module := node.lowered()):
                self.lowered.append(module.original_module)
                calls[place] = module.backend_id, node.operator
                calls += [(module.backend_id, inner.operator) for inner in module.original_module.graph.walk()]
        operators: dict[str | None, dict[str, int]] = defaultdict(lambda: defaultdict(int))
        for delegate, operator in calls:
            operators[delegate][operator] += 1
        outputs = list(map(self._value, self._signature.outputs))
        self.placed = list(zip(nodes, [delegate for delegate, _ in calls], strict=False))
        graph = Graph(name, self.inputs, outputs, lambda: self._body(outputs, placer), kind, operators, {}, len(nodes))
        if len(calls) == len(self._source.nodes):
            graph.read_calls = partial(self._calls, calls)
        return graph

    def _calls(self, calls: list[tuple[str | None, str]], operators: Container[str]) -> Iterator[Node]:
        for source, (delegate, operator) in zip(self._source.nodes, calls, strict=True):
            if operator in operators:
                node = self._node(source)
                node.delegate = delegate
                yield node

    def _body(self, outputs: list[Value], placer: Placer | None = None) -> Body:
        stored = self._signature.stored
        for name, key in stored.items():
            self._value(name).stored = key
        nodes = list(map(self._node, self._source.nodes))
        mutations = [value for value in self._values_in(self._source.outputs) if value not in outputs]
        instructions = placer.place(nodes) if placer else []
        return Body(nodes, list(map(self._value, stored)), mutations=mutations, instructions=instructions)

    def _subgraph(self, name: str) -> Graph:
        inputs, outputs = self._values_in(self._source.inputs), self._values_in(self._source.outputs)
        body = self._body(outputs)
        return subgraph(name, [value for value in inputs if not value.stored], outputs, body)

    def _node(self, source: json.Node) -> Node:
        graphs = (GraphReader(item.graph)._subgraph(item.name) for item in source.subgraphs())
        inputs = parse(source.inputs, _OBJECTS)
        arguments = [(str(item.get("name")), self._argument(item.get("arg"), graphs)) for item in inputs]
        outputs = self._values_in(source.outputs)
        node = Node(source.operator, arguments, outputs, source.name or next((value.name for value in outputs), None))
        node.debug_handle, node.module, node.stack_trace = source.debug_handle, source.module, source.stack_trace
        if module := source.lowered():
            inside = reader_of(module.original_module)._subgraph(module.backend_id)
            arguments[0] = arguments[0][0], inside
            for each in (node, *inside.walk()):
                each.delegate = module.backend_id
        return node

    def _value(self, name: str | None) -> Value:
        if name not in self._values:
            if meta := self._source.tensor(name):
                shape = tuple([size.as_expr.expr_str if size.as_expr else size.number for size in meta.sizes])
                self._values[name] = Value(name or "", dtype_name(meta.dtype), shape)
            else:
                self._values[name] = Value(name or "", kind="other")
        return self._values[name]

    def _values_in(self, arguments: Raw) -> list[Value]:
        return list(values_in([self._argument(item, iter(())) for item in parse(arguments, _OBJECTS)]))

    def _argument(self, union: object, graphs: Iterator[Graph]) -> object:
        """A union is an object with one member that is not null. Each graph among them is the next of `graphs`."""
        kind = "as_none"
        member: Any = None
        for kind, member in union.items() if isinstance(union, dict) else ():  # noqa: B007
            if member is not None:
                break
        match kind, member:
            case "as_tensor", dict() if "name" in member:  # the commonest by far
                return self._value(str(member["name"]))
            case "as_int" | "as_ints" | "as_bool", _:
                return member
            case ("as_none", _) | (_, None):
                return None
            case "as_graph", _:
                return next(graphs, None)
            case ("as_custom_obj", {"name": str(name)}) | ("as_tensor" | "as_name" | "name", str(name)):
                return self._value(name)
            case "as_float", number:
                return _float(number)
            case "as_floats", list(numbers):
                return [_float(number) for number in numbers]
            case "as_scalar_type", int(code):
                return dtype_name(code)
            case "as_sym_int" | "as_sym_bool" | "as_sym_float" | "as_optional_tensor", inner:
                return self._argument(inner, graphs)
            case _, list(items):
                return [self._argument(item, graphs) if isinstance(item, dict) else item for item in items]
            case _, constant:
                return constant
        return None


def reader_of(document: Document) -> GraphReader:
    return GraphReader(document.graph, document.graph_module.signature)


def _float(number: Any) -> Any:
    return float(number) if number in ("Infinity", "-Infinity", "NaN") else number
