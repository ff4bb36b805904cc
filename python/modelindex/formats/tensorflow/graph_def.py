"""A GraphDef by itself. A frozen one keeps its weights in Const nodes."""

from collections import Counter
from typing import Any

from modelindex._native import item_size
from modelindex.formats.facts import UNKNOWN, check_names, check_size, constant
from modelindex.formats.graph import Graph, Value, add_graph
from modelindex.formats.tensorflow.messages import DTYPES, SHAPE_MESSAGES, VARIABLE_OPERATORS, shape_of
from modelindex.formats.wire.protobuf import Schema
from modelindex.schema import Artifact, Tensor
from modelindex.storage.folder import ModelFile

_SCHEMA = Schema(
    Graph={"nodes": (1, "Node[]"), "library": (2, "Library"), "versions": (4, "Versions")},
    Library={"functions": (1, "Function[]")},
    Function={"nodes": (3, "Node[]")},
    Versions={"producer": (1, "int32")},
    Node={"name": (1, "string"), "op": (2, "string"), "inputs": (3, "string[]"), "attributes": (5, "NamedAttribute[]")},
    NamedAttribute={"key": (1, "string"), "value": (2, "Attribute")},
    Attribute={"type": (6, "int32"), "shape": (7, "Shape[]"), "tensor": (8, "Tensor")},
    Tensor={"dtype": (1, "int32"), "shape": (2, "Shape"), "content": (4, "Span")},
    **SHAPE_MESSAGES,
)


def decode(file: ModelFile, artifact: Artifact) -> None:
    graph = _SCHEMA.skim("Graph", file.source, "the graph")
    artifact.format_version = str(graph.versions.producer)
    nodes = [node for body in (graph, *graph.library.functions) for node in body.nodes]
    calls = Counter(node.op for node in nodes)
    # An input is `node`, `node:1`, or `^node` for a control edge.
    read = {name.removeprefix("^").partition(":")[0] for node in graph.nodes for name in node.inputs}
    inputs = [_placeholder(node) for node in graph.nodes if node.op == "Placeholder"]
    outputs = [Value(node.name) for node in graph.nodes if node.inputs and node.name not in read and node.op != "NoOp"]
    add_graph(artifact, Graph("main", inputs, outputs, kind="graph", operators={None: calls}))
    artifact.tensors = [_constant(node) for node in nodes if node.op == "Const"]
    if calls.keys() & VARIABLE_OPERATORS:  # it is not frozen, and its weights are in some checkpoint
        artifact.parameter_count = artifact.weight_bytes = UNKNOWN
    check_names([node.name for node in graph.nodes], read)


def _attributes(node: Any) -> dict[str, Any]:
    return {pair.key: pair.value for pair in node.attributes}


def _placeholder(node: Any) -> Value:
    dtype, shape = map(_attributes(node).get, ("dtype", "shape"))
    return Value(
        node.name, dtype and DTYPES.get(dtype.type), shape_of(shape.shape[0]) if shape and shape.shape else None
    )


def _constant(node: Any) -> Tensor:
    if (value := _attributes(node).get("value")) is None:
        return constant(node.name, None, [])
    row = constant(node.name, DTYPES.get(value.tensor.dtype), shape_of(value.tensor.shape) or [])
    if value.tensor.content.size:  # or else a list of values, whose last is repeated to fill the shape
        check_size(row, value.tensor.content.size, (row.numel or 0) * (item_size(row.dtype or "") or 0))
        row.storage = f"@{value.tensor.content.offset}"
    return row
