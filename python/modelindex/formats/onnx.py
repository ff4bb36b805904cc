"""ONNX: a protobuf whose weights, inline or in files beside it, are stepped over."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache, cached_property, partial
from typing import Any

from modelindex._native import Source, escape
from modelindex.errors import DamagedError, FormatError
from modelindex.formats.analysis.facts import analyze_graph, analyze_weights, content_in
from modelindex.formats.analysis.shapes import infer_shapes
from modelindex.formats.facts import add_property, check_names, check_size, claim_data, constant
from modelindex.formats.graph import Body, Graph, Node, Value, add_graph, subgraph, unpack_literal
from modelindex.formats.onnx_calls import distinct_calls, qualified
from modelindex.formats.wire.protobuf import Schema
from modelindex.schema import Artifact, Tensor
from modelindex.storage.folder import ModelFile

_MESSAGES: dict[str, dict[str, tuple[int, str]]] = {
    "Model": {
        "ir_version": (1, "int64"),
        "producer_name": (2, "bytes"),
        "producer_version": (3, "bytes"),
        "graph": (7, "Graph"),
        "opsets": (8, "Opset[]"),
        "properties": (14, "Pair[]"),
        "functions": (25, "Function[]"),
    },
    "Opset": {"domain": (1, "string"), "version": (2, "int64")},
    "Pair": {"key": (1, "bytes"), "value": (2, "bytes")},
    "Function": {
        "name": (1, "string"),
        "inputs": (4, "string[]"),
        "outputs": (5, "string[]"),
        "nodes": (7, "Node[]"),
        "domain": (10, "string"),
        "overload": (13, "string"),
    },
    "Graph": {
        "nodes": (1, "Node[]"),
        "name": (2, "bytes"),
        "initializers": (5, "Tensor[]"),
        "inputs": (11, "Value[]"),
        "outputs": (12, "Value[]"),
        "types": (13, "Value[]"),
        "sparse_initializers": (15, "Sparse[]"),
    },
    "Node": {
        "inputs": (1, "string[]"),
        "outputs": (2, "string[]"),
        "op_type": (4, "string"),
        "attributes": (5, "Attribute[]"),
        "domain": (7, "string"),
    },
    # A single field reads as a list of one, which spares asking whether it is there.
    "Attribute": {
        "name": (1, "string"),
        "int": (3, "int64[]"),
        "tensor": (5, "Tensor[]"),
        "graph": (6, "Graph[]"),
        "floats": (7, "Span"),
        "graphs": (11, "Graph[]"),
        "sparse": (22, "Sparse[]"),
    },
    "Tensor": {
        "dims": (1, "int64[]"),
        "data_type": (2, "int32"),
        "floats": (4, "Span"),
        "int32s": (5, "Span"),
        "int64s": (7, "Span"),
        "name": (8, "string"),
        "raw": (9, "Span"),
        "doubles": (10, "Span"),
        "uint64s": (11, "Span"),
        "external_data": (13, "Pair[]"),
        "is_external": (14, "int32"),
    },
    "Sparse": {"values": (1, "Tensor"), "indices": (2, "Tensor"), "dims": (3, "int64[]")},
    "Value": {"name": (1, "string"), "type": (2, "Type")},
    "Type": {"tensor": (1, "TensorType")},
    "TensorType": {"elem_type": (1, "int32"), "shape": (2, "Shape|None")},
    "Shape": {"dims": (1, "Dimension[]")},
    "Dimension": {"value": (1, "int64[]"), "symbol": (2, "string")},
}
_SCHEMA = Schema(**_MESSAGES)
_OTHER_KINDS = {"sequence": 4, "map": 5, "sparse_tensor": 8, "optional": 9}
# What only a graph's nodes need.
_MORE_FIELDS = {
    "Node": {"name": (3, "bytes"), "properties": (9, "Pair[]")},
    "Attribute": {
        "float": (2, "float[]"),
        "string": (4, "bytes[]"),
        "floats": (7, "float[]"),
        "ints": (8, "int64[]"),
        "strings": (9, "bytes[]"),
        "type": (20, "int32"),
    },
    "Tensor": {"floats": (4, "float[]?"), "int32s": (5, "int32[]?"), "int64s": (7, "int64[]?"), "raw": (9, "bytes?")},
    "Type": {kind: (number, "Any|None") for kind, number in _OTHER_KINDS.items()},
}
_ZEROS = {1: 0.0, 2: 0, 3: "", 6: [], 7: [], 8: []}
"""By an attribute's type. A writer may leave out a value that is its field's default."""
DEFAULT_DOMAIN = "ai.onnx"
DTYPES: dict[int, tuple[str, int | None]] = {
    1: ("float32", 32),
    2: ("uint8", 8),
    3: ("int8", 8),
    4: ("uint16", 16),
    5: ("int16", 16),
    6: ("int32", 32),
    7: ("int64", 64),
    8: ("string", None),
    9: ("bool", 8),
    10: ("float16", 16),
    11: ("float64", 64),
    12: ("uint32", 32),
    13: ("uint64", 64),
    14: ("complex64", 64),
    15: ("complex128", 128),
    16: ("bfloat16", 16),
    17: ("float8_e4m3fn", 8),
    18: ("float8_e4m3fnuz", 8),
    19: ("float8_e5m2", 8),
    20: ("float8_e5m2fnuz", 8),
    21: ("uint4", 4),
    22: ("int4", 4),
    23: ("float4_e2m1fn", 4),
    24: ("float8_e8m0fnu", 8),
    25: ("uint2", 2),
    26: ("int2", 2),
    27: ("float6_e2m3fn", 6),
    28: ("float6_e3m2fn", 6),
}
_STATISTICS = {
    "BatchNormalization": slice(3, 5),
    **dict.fromkeys(("QuantizeLinear", "DequantizeLinear"), slice(1, 3)),
    **dict.fromkeys(("MatMulInteger", "ConvInteger", "com.microsoft.MatMulNBits"), slice(2, 4)),
    **dict.fromkeys(("Resize", "Upsample"), slice(1, None)),
}
"""The inputs that are not trained: running means, scales and zero points."""


def decode(file: ModelFile, artifact: Artifact) -> None:
    model = _SCHEMA.skim("Model", file.source, "the model")
    if not model.graph.outputs and not model.opsets and not file.name.lower().endswith(".onnx"):
        raise FormatError("it is some other protobuf")
    artifact.format_version = str(model.ir_version)
    artifact.producer_version = _text(model.producer_version) or None
    add_property(artifact, "producer_name", _text(model.producer_name))
    for opset in model.opsets:
        artifact.note("opset", f"{opset.domain or DEFAULT_DOMAIN}:{opset.version}")
    for pair in model.properties:
        add_property(artifact, f"onnx.{_text(pair.key)}", _text(pair.value))

    walk = _Walk()
    nodes = _NodeReader(file.source)
    operators = walk.graph(model.graph, Counter(), set())
    stored = _initializer_names(model.graph)
    ports = {value.name: _value(value) for value in (*model.graph.inputs, *model.graph.outputs)}
    inputs = [ports[value.name] for value in model.graph.inputs if value.name not in stored]
    outputs = [ports[value.name] for value in model.graph.outputs]
    read = partial(nodes.main, ports)
    main, functions = Graph(_text(model.graph.name) or "main", inputs, outputs, read, "graph", {None: operators}), []
    add_graph(artifact, main)
    for place, function in enumerate(model.functions):
        name = qualified(function.domain, function.name) + (f":{function.overload}" if function.overload else "")
        operators = walk.nodes(function.nodes, Counter(), {*function.inputs, *_made_by(function.nodes)})
        functions.append(Graph(name, (), (), partial(nodes.function, place), "function", {None: operators}))
        add_graph(artifact, functions[-1])
        walk.read.update(function.outputs, *(node.inputs for node in function.nodes))
    artifact.tensors = walk.tensors
    # Dynamic quantization applies its scales with a plain Mul.
    untrained = walk.untrained | {name.replace("_zero_point", "_scale") for name in walk.untrained}
    for tensor in walk.tensors:
        if tensor.name in untrained:
            tensor.role = tensor.role or "buffer"
    artifact.operator_calls = distinct_calls(model, {number: dtype for number, (dtype, _) in DTYPES.items()})

    if walk.external:
        artifact.note("external_data_files", len(walk.external))
        if file.folder is not None:
            claim_data(file.folder, walk.external, "external data")
    # The opsets follow the graph, so a file that is cut just there still parses.
    if model.ir_version >= 3 and not model.opsets:
        raise DamagedError("it imports no opset, as every model since IR version 3 must: it may be truncated")
    analyze_graph(artifact, main, functions=functions)
    analyze_weights(artifact, lambda: walk.read, content_in(file), walk.heads)


class _Walk:
    """Gathers the tensors of graphs and their subgraphs, and counts their operators."""

    def __init__(self) -> None:
        self.tensors: list[Tensor] = []
        self.untrained: set[str] = set()
        self.external: dict[str, int] = {}
        """The bytes that are needed of each file."""
        self.read: set[str | None] = set()
        """The names that nodes read or graphs return."""
        self.heads: dict[str | None, bytes] = {}

    def graph(self, graph: Any, calls: Counter[str], outer: set[str]) -> Counter[str]:
        """`outer` has the values of the graphs around it. ONNX Runtime sorts the nodes, so their order is free."""
        self.tensors += [self._tensor(stored, stored.name) for stored in graph.initializers]
        self.tensors += [self._sparse_tensor(stored, stored.values.name) for stored in graph.sparse_initializers]
        made = [*_initializer_names(graph).union(value.name for value in graph.inputs), *_made_by(graph.nodes)]
        read = {name for node in graph.nodes for name in node.inputs}
        read.update(value.name for value in graph.outputs)
        self.read |= read
        read.discard("")
        check_names(made, read, outer)
        return self.nodes(graph.nodes, calls, outer.union(made))

    def nodes(self, nodes: Sequence[Any], calls: Counter[str], scope: set[str]) -> Counter[str]:
        operators = [qualified(node.domain, node.op_type) if node.domain else node.op_type for node in nodes]
        calls.update(operators)
        for node, operator in zip(nodes, operators, strict=True):
            if operator in _STATISTICS:
                self.untrained.update(node.inputs[_STATISTICS[operator]])
            for attribute in node.attributes:
                if operator == "Constant" and node.outputs:
                    self._add_constant(attribute, node.outputs[0])
                elif attribute.tensor:
                    self._tensor(attribute.tensor[0], attribute.name)  # it may have external data
                elif attribute.graph or attribute.graphs:
                    for graph in (*attribute.graph, *attribute.graphs):
                        self.graph(graph, calls, scope)
        return calls

    def _add_constant(self, attribute: Any, name: str) -> None:
        if attribute.tensor:
            self.tensors.append(self._tensor(attribute.tensor[0], name))
        elif attribute.sparse:
            self.tensors.append(self._sparse_tensor(attribute.sparse[0], name))
        elif attribute.floats.size:
            self.tensors.append(constant(name, "float32", [attribute.floats.size // 4]))

    def _tensor(self, stored: Any, name: str) -> Tensor:
        dtype, bits = DTYPES.get(stored.data_type, (None, 0))
        row = constant(name, dtype, list(stored.dims))
        data = stored.raw if stored.raw.size else stored.floats if stored.floats.size else stored.doubles
        needed, size = ((row.numel or 0) * (bits or 0) + 7) // 8, data.size
        if stored.is_external:
            location, offset, size = _place(stored, needed)
            self.external[location] = max(self.external.get(location, 0), offset + size)
            row.storage = f"{location}@{offset}" if size else None
            check_size(row, size or needed, needed)
        elif size and bits:
            check_size(row, size, needed, exactly=True)
            if data.offset:
                row.storage = f"@{data.offset}"
                self.heads[row.storage] = data.head
        elif bits:  # a varint may take a single byte for a whole element
            check_size(row, (stored.int32s.size or stored.int64s.size or stored.uint64s.size) * -(-bits // 8), needed)
        row.size_bytes = needed or size
        return row

    def _sparse_tensor(self, stored: Any, name: str) -> Tensor:
        values, indices = self._tensor(stored.values, name), self._tensor(stored.indices, name)
        size = (values.size_bytes or 0) + (indices.size_bytes or 0)
        return Tensor(name, values.dtype, list(stored.dims), values.numel, size)


class _NodeReader:
    """Skims the file again, for the fields that a crawl steps over."""

    def __init__(self, source: Source) -> None:
        self._source = source

    @cached_property
    def _model(self) -> Any:
        return _full_schema().skim("Model", self._source, "the model")

    def main(self, ports: dict[str, Value]) -> Body:
        graph = self._graph("", self._model.graph, {}, ports)
        infer_shapes(graph.walk())
        return graph.body

    def function(self, place: int) -> Body:
        function = self._model.functions[place]
        values = {name: Value(name) for name in function.inputs}
        inputs = list(values.values())
        return Body([self._node(node, values) for node in function.nodes], implicit_inputs=inputs)

    def _graph(self, name: str, graph: Any, outer: dict[str, Value], ports: dict[str, Value]) -> Graph:
        own: dict[str, Value] = {}
        for typed in (*graph.types, *graph.outputs, *graph.inputs):
            if typed.name not in outer or typed in graph.inputs:  # a body may return a value from around it
                value = own[typed.name] = ports.get(typed.name) or _value(typed)
                value.kind = next((kind for kind in _OTHER_KINDS if getattr(typed.type, kind)), "tensor")
        stored = [(tensor, tensor.dims) for tensor in graph.initializers]
        stored += [(sparse.values, sparse.dims) for sparse in graph.sparse_initializers]
        weights = [_store(own.setdefault(each.name, Value(each.name)), each, dims) for each, dims in stored]
        values = outer | own
        inputs = [value for typed in graph.inputs if not (value := values[typed.name]).stored]
        nodes = [self._node(node, values) for node in graph.nodes]
        return subgraph(name, inputs, [values[typed.name] for typed in graph.outputs], Body(nodes, weights))

    def _node(self, node: Any, values: dict[str, Value]) -> Node:
        """An empty name stands for an optional input or output that is left out."""
        arguments: list[tuple[str, object]] = [("", values.setdefault(n, Value(n)) if n else None) for n in node.inputs]
        outputs = [values.setdefault(name, Value(name)) for name in node.outputs if name]
        for attribute in node.attributes:
            name = attribute.name
            if graphs := [*attribute.graph, *attribute.graphs]:
                arguments += [(name, self._graph(name, graph, values, {})) for graph in graphs]
            elif attribute.tensor and node.op_type == "Constant" and outputs:
                _store(outputs[0], attribute.tensor[0], attribute.tensor[0].dims)
            elif attribute.tensor:
                arguments.append((name, _store(Value(), attribute.tensor[0], attribute.tensor[0].dims).literal))
            else:
                arguments.append((name, _literal(attribute)))
        trace = _texts(node.properties).get("pkg.torch.onnx.stack_trace")
        return Node(
            qualified(node.domain, node.op_type), arguments, outputs, _text(node.name) or None, stack_trace=trace
        )


@cache
def _full_schema() -> Schema:
    return Schema(Any={}, **{name: fields | _MORE_FIELDS.get(name, {}) for name, fields in _MESSAGES.items()})


def _store(value: Value, tensor: Any, dims: Any) -> Value:
    value.dtype, value.shape, value.stored = DTYPES.get(tensor.data_type, (None,))[0], list(dims), value.name
    if value.dtype in ("bool", "int32", "int64", "float32") and dims == tensor.dims:
        value.literal = (
            unpack_literal(value.dtype, tensor.raw) or [*tensor.floats, *tensor.int32s, *tensor.int64s] or None
        )
    return value


def _literal(attribute: Any) -> object:
    single = [*attribute.float, *attribute.int, *map(escape, attribute.string)]
    several = [*attribute.floats, *attribute.ints, *map(escape, attribute.strings)]
    return single[-1] if single else several or _ZEROS.get(attribute.type)


def _text(field: bytes) -> str:
    """ONNX is proto2, whose parsers take any bytes for a string."""
    return field.decode(errors="backslashreplace")


def _texts(pairs: Iterable[Any]) -> dict[str, str]:
    return {_text(pair.key): _text(pair.value) for pair in pairs}


def _initializer_names(graph: Any) -> set[str]:
    return {tensor.name for tensor in graph.initializers} | {it.values.name for it in graph.sparse_initializers}


def _made_by(nodes: Iterable[Any]) -> list[str]:
    return [name for node in nodes for name in node.outputs if name]


def _place(tensor: Any, needed: int) -> tuple[str, int, int]:
    place = _texts(tensor.external_data)
    offset, size = place.get("offset", "0"), place.get("length", str(needed))
    if not (place.get("location") and all(text.isdecimal() and len(text) < 19 for text in (offset, size))):
        raise DamagedError(f"tensor {tensor.name}: the place of its external data is corrupt")
    return place["location"], int(offset), int(size)


def _value(typed: Any) -> Value:
    tensor = typed.type.tensor
    shape = [dim.symbol or max([-1, *dim.value]) for dim in tensor.shape.dims] if tensor.shape else None
    return Value(typed.name, DTYPES.get(tensor.elem_type, (None,))[0], shape)
