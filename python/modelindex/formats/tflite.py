"""TensorFlow Lite: a flatbuffer, perhaps followed by its larger buffers or by a zip of labels."""

from collections import Counter

from modelindex._native import Source
from modelindex.errors import DamagedError
from modelindex.formats.facts import LONGEST_NOTE, add_property
from modelindex.formats.graph import MAX_LITERAL_BYTES, Body, Graph, Node, Value, add_graph, unpack_literal
from modelindex.formats.tflite_codes import BUILTIN_OPERATORS, DTYPES, OPTIONS
from modelindex.formats.wire.flatbuffer import Table, pick, root_table
from modelindex.schema import Artifact, Tensor
from modelindex.storage.folder import ModelFile

_CUSTOM = 32


def decode(file: ModelFile, artifact: Artifact) -> None:
    model = root_table(file.source)
    artifact.format_version = str(model.number(0, "I"))
    codes = [(_operator_name(code), code.number(2, "i", 1)) for code in model.tables(1)]
    buffers = [_buffer(buffer, file.source) for buffer in model.tables(4)]
    subgraphs = model.tables(2)
    if not subgraphs:
        raise DamagedError("it has no subgraph")

    used: set[tuple[str, int]] = set()
    names: set[str] = set()
    for number, subgraph in enumerate(subgraphs):
        name = subgraph.string(4)
        if not name or name in names:
            name = f"subgraph {number}"
        names.add(name)
        calls = [pick(codes, operator.number(0, "I"), "operator code") for operator in subgraph.tables(3)]
        used.update(calls)
        reader = _Subgraph(subgraph, [operator for operator, _ in calls], buffers, file.source)
        add_graph(artifact, reader.graph(name))
        artifact.tensors += reader.weights.values()

    for name, version in sorted(used):
        artifact.note("operator_version", f"{name}:{version}")
    add_property(artifact, "description", model.string(3) or "")
    for signature in model.tables(7):
        add_property(artifact, "signature", signature.string(2) or "")
    for entry in model.tables(6):
        if entry.string(0) == "min_runtime_version":
            start, size = pick(buffers, entry.number(1, "I"), "buffer")
            text = file.source.read(start, min(size, LONGEST_NOTE)).partition(b"\0")[0]
            add_property(artifact, "min_runtime_version", text.decode(errors="replace"))


def _operator_name(code: Table) -> str:
    """The number was a byte until there were too many, so either of two fields may hold it."""
    number = max(code.number(0, "b"), code.number(3, "i"))
    if number == _CUSTOM:
        return code.string(1) or "CUSTOM"
    return BUILTIN_OPERATORS.get(number) or f"BUILTIN_{number}"


def _buffer(buffer: Table, source: Source) -> tuple[int, int]:
    """A model of more than 2 GB keeps its buffers after the flatbuffer. An offset of 1 is a placeholder."""
    start, size = buffer.number(1, "Q"), buffer.number(2, "Q")
    if start <= 1:
        return buffer.extent(0)
    source.slice(start, size)
    return start, size


class _Subgraph:
    def __init__(self, table: Table, operators: list[str], buffers: list[tuple[int, int]], source: Source) -> None:
        self._buffers, self._source = buffers, source
        self._table, self._operators, self._tensors = table, operators, table.tables(0)
        self._values: dict[int, Value] = {}
        self.weights: dict[int, Tensor] = {}
        for index, tensor in enumerate(self._tensors):
            number = tensor.number(2, "I")
            start, size = pick(buffers, number, "buffer") if number else (0, 0)
            if size:
                dtype, shape = DTYPES.get(tensor.number(1, "b")), tensor.numbers(0, "i")
                self.weights[index] = Tensor(tensor.string(3), dtype, shape, size_bytes=size, storage=f"@{start}")

    def graph(self, name: str) -> Graph:
        inputs, outputs = self._values_at(self._table, 1), self._values_at(self._table, 2)
        return Graph(name, inputs, outputs, self._body, "subgraph", {None: Counter(self._operators)})

    def _body(self) -> Body:
        for index, weight in self.weights.items():
            if (weight.size_bytes or 0) <= MAX_LITERAL_BYTES:
                data = self._source.read(*self._buffers[self._tensors[index].number(2, "I")])
                self._value(index).literal = unpack_literal(weight.dtype, data)
        return Body(list(map(self._node, self._operators, self._table.tables(3))), list(map(self._value, self.weights)))

    def _node(self, operator: str, call: Table) -> Node:
        arguments: list[tuple[str, object]] = [("", None if i == -1 else self._value(i)) for i in call.numbers(1, "i")]
        if options := call.table(4):
            fields = enumerate(OPTIONS.get(operator, ()))
            arguments += [(name, options.number(slot, code, default)) for slot, (name, code, default) in fields]
        return Node(operator, arguments, self._values_at(call, 2))

    def _values_at(self, table: Table, slot: int) -> list[Value]:
        return [self._value(index) for index in table.numbers(slot, "i") if index != -1]

    def _value(self, index: int) -> Value:
        if index not in self._values:
            tensor, weight = pick(self._tensors, index, "tensor"), self.weights.get(index)
            dtype, shape = DTYPES.get(tensor.number(1, "b")), tensor.numbers(7, "i") or tensor.numbers(0, "i")
            stored = weight.name or weight.storage if weight else None
            self._values[index] = Value(tensor.string(3) or "", dtype, shape, stored=stored, id=f"%{index}")
        return self._values[index]
