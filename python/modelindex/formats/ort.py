"""ONNX Runtime's own format, `.ort`: an optimized ONNX graph as a flatbuffer."""

from collections import Counter

from modelindex.errors import DamagedError
from modelindex.formats.facts import add_property, check_size, constant
from modelindex.formats.graph import Graph, Value, add_graph
from modelindex.formats.onnx import DEFAULT_DOMAIN, DTYPES
from modelindex.formats.onnx_calls import qualified
from modelindex.formats.wire.flatbuffer import Table, root_table
from modelindex.schema import Artifact, Tensor
from modelindex.storage.folder import ModelFile

_TENSOR_TYPE, _FIXED_SIZE = 1, 1


def decode(file: ModelFile, artifact: Artifact) -> None:
    session = root_table(file.source)
    artifact.format_version = session.string(0)
    if file.source.size % 4:
        raise DamagedError("it is truncated: a flatbuffer is whole words of 4 bytes", kind="truncated")
    model = session.required_table(1)
    artifact.producer_version = model.string(3) or None
    add_property(artifact, "producer_name", model.string(2) or "")
    for opset in model.tables(1):
        artifact.note("opset", f"{opset.string(0) or DEFAULT_DOMAIN}:{opset.number(1, 'q')}")
    for pair in model.tables(9):
        add_property(artifact, f"onnx.{pair.string(0)}", pair.string(1) or "")

    main = model.required_table(7)
    calls: Counter[str] = Counter()
    graphs = [main]
    for graph in graphs:
        artifact.tensors += map(_tensor, graph.tables(0))
        artifact.tensors += [_tensor(sparse.required_table(0)) for sparse in graph.tables(7)]
        for node in graph.tables(2):
            calls[qualified(node.string(2) or "", node.string(5) or "")] += 1
            graphs += filter(None, (attribute.table(7) for attribute in node.tables(10)))
    stored, types = {tensor.name for tensor in artifact.tensors}, {it.string(0): it.table(2) for it in main.tables(1)}
    inputs = [_value(name, types.get(name)) for name in main.strings(5) if name not in stored]
    outputs = [_value(name, types.get(name)) for name in main.strings(6)]
    add_graph(artifact, Graph("main", inputs, outputs, kind="graph", operators={None: calls}))


def _tensor(stored: Table) -> Tensor:
    dtype, bits = DTYPES.get(stored.number(3, "i"), (None, None))
    row = constant(stored.string(0), dtype, stored.numbers(2, "q"))
    if bits:
        row.size_bytes = ((row.numel or 0) * bits + 7) // 8
        start, size = stored.extent(4)
        check_size(row, size, row.size_bytes)
        row.storage = f"@{start}" if size else None
    return row


def _value(name: str, info: Table | None) -> Value:
    if info is None or info.number(1, "B") != _TENSOR_TYPE:
        return Value(name)
    tensor = info.required_table(2)
    shape = tensor.table(1)
    sizes = None if shape is None else [_size(dimension.table(0)) for dimension in shape.tables(0)]
    return Value(name, DTYPES.get(tensor.number(0, "i"), (None,))[0], sizes)


def _size(dimension: Table | None) -> int:
    return dimension.number(1, "q") if dimension and dimension.number(0, "b") == _FIXED_SIZE else -1
