"""TensorFlow Lite: a flatbuffer, perhaps followed by its larger buffers or by a zip of labels."""

from collections import Counter
from collections.abc import Container, Iterator
from math import prod

from modelindex._native import Source, item_size
from modelindex.errors import DamagedError
from modelindex.formats.analysis.facts import analyze_graph, analyze_weights, content_in
from modelindex.formats.facts import LONGEST_NOTE, add_property, check_size, claim_data, constant
from modelindex.formats.graph import MAX_LITERAL_BYTES, Body, Graph, Node, Value, add_graph, unpack_literal
from modelindex.formats.tflite_calls import distinct_calls
from modelindex.formats.tflite_codes import BUILTIN_OPERATORS, DTYPES, OPTIONS
from modelindex.formats.wire.flatbuffer import Table, pick, root_table
from modelindex.schema import Artifact, Tensor
from modelindex.storage.folder import ModelFile

_CUSTOM = 32
_PACKED_BITS = {"int2": 2, "int4": 4, "uint4": 4}


def decode(file: ModelFile, artifact: Artifact) -> None:
    model = root_table(file.source)
    artifact.format_version = str(model.number(0, "I"))
    codes = [(_operator_name(code), code.number(2, "i", 1)) for code in model.tables(1)]
    buffers = [_buffer(buffer, file.source) for buffer in model.tables(4)]
    subgraphs = model.tables(2)
    if not subgraphs:
        raise DamagedError("it has no subgraph")

    external = {it.number(0, "I"): _external_buffer(it, model.tables(8)) for it in model.tables(9)}
    metadata = {entry.string(0): entry.number(1, "I") for entry in model.tables(6)}

    used: set[tuple[str, int]] = set()
    names: set[str] = set()
    read: set[str | None] = set()
    for number, subgraph in enumerate(subgraphs):
        name = subgraph.string(4)
        if not name or name in names:
            name = f"subgraph {number}"
        names.add(name)
        calls = [pick(codes, operator.number(0, "I"), "operator code") for operator in subgraph.tables(3)]
        used.update(calls)
        reader = _Subgraph(subgraph, [operator for operator, _ in calls], buffers, external, file.source)
        graph = reader.graph(name)
        add_graph(artifact, graph)
        artifact.tensors += reader.weights.values()
        reader.check(is_compressed="COMPRESSION_METADATA" in metadata)
        analyze_graph(artifact, graph)
        read.update(reader.weights_read())

    artifact.operator_calls = distinct_calls(model, codes)
    for name, version in sorted(used):
        artifact.note("operator_version", f"{name}:{version}")
    add_property(artifact, "description", model.string(3) or "")
    for signature in model.tables(7):
        add_property(artifact, "signature", signature.string(2) or "")
    if "min_runtime_version" in metadata:
        start, size = pick(buffers, metadata["min_runtime_version"], "buffer")
        text = file.source.read(start, min(size, LONGEST_NOTE)).partition(b"\0")[0]
        add_property(artifact, "min_runtime_version", text.decode(errors="replace"))
    if file.folder is not None:
        # In this order, each file's last end stays.
        claim_data(
            file.folder, dict(sorted((name, at + size) for name, at, size in external.values())), "external data"
        )
    analyze_weights(artifact, lambda: read, content_in(file))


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


def _external_buffer(buffer: Table, groups: list[Table]) -> tuple[str, int, int]:
    """A group's name is that of a file beside the model."""
    name = pick(groups, buffer.number(1, "I"), "buffer group").string(0) or ""
    return name, buffer.number(2, "Q"), buffer.number(3, "Q")


class _Subgraph:
    def __init__(
        self,
        table: Table,
        operators: list[str],
        buffers: list[tuple[int, int]],
        external: dict[int, tuple[str, int, int]],
        source: Source,
    ) -> None:
        self._buffers, self._source = buffers, source
        self._table, self._operators, self._tensors = table, operators, table.tables(0)
        self._values: dict[int, Value] = {}
        self.weights: dict[int, Tensor] = {}
        for index, tensor in enumerate(self._tensors):
            number = tensor.number(2, "I")
            start, size = pick(buffers, number, "buffer") if number else (0, 0)
            place = ""
            if not size and (key := tensor.number(10, "I")):
                if key not in external:
                    raise DamagedError(f"tensor {tensor.string(3)}: it has no entry among the external buffers")
                place, start, size = external[key]
            if size:
                row = constant(tensor.string(3), DTYPES.get(tensor.number(1, "b")), tensor.numbers(0, "i"))
                row.size_bytes, row.storage = size, f"{place}@{start}"
                if row.dtype == "int32" and (quantization := tensor.table(4)) and quantization.length(2):
                    row.role = "parameter"  # a quantized bias
                self.weights[index] = row

    def check(self, is_compressed: bool) -> None:
        """The interpreter refuses a buffer that is too short for its dense tensor, and an input that lacks data."""
        for index, row in self.weights.items():
            if not (is_compressed or self._tensors[index].has(6)):
                bits = _PACKED_BITS.get(row.dtype or "") or 8 * (item_size(row.dtype or "") or 0)
                check_size(row, row.size_bytes or 0, ((row.numel or 0) * bits + 7) // 8)
        builtins = set(BUILTIN_OPERATORS.values()) - {"CUSTOM"}
        made, read = {-1, *self.weights, *self._table.numbers(1, "i")}, set()
        for operator, call in zip(self._operators, self._table.tables(3), strict=True):
            made.update(call.numbers(2, "i"))
            # A custom operator may take scratch space as an input, and a RESHAPE may have its shape in its options.
            if operator in builtins:
                read.update(call.numbers(1, "i")[: 1 if operator == "RESHAPE" else None])
        for index in sorted(read - made):
            tensor = pick(self._tensors, index, "tensor")
            is_variable, size = tensor.number(5, "?"), item_size(DTYPES.get(tensor.number(1, "b"), ""))
            if size and not is_variable and prod(tensor.numbers(0, "i")):
                raise DamagedError(f"tensor {tensor.string(3) or index} is read, but has no data and nothing makes it")

    def weights_read(self) -> list[str | None]:
        read = {index for call in self._table.tables(3) for index in call.numbers(1, "i")}
        read.update(self._table.numbers(2, "i"))
        return [row.name or row.storage for index, row in self.weights.items() if index in read]

    def _calls(self, operators: Container[str]) -> Iterator[Node]:
        calls = zip(self._operators, self._table.tables(3), strict=True)
        return (self._node(operator, call) for operator, call in calls if operator in operators)

    def graph(self, name: str) -> Graph:
        inputs, outputs = self._values_at(self._table, 1), self._values_at(self._table, 2)
        return Graph(
            name, inputs, outputs, self._body, "subgraph", {None: Counter(self._operators)}, read_calls=self._calls
        )

    def _body(self) -> Body:
        for index, weight in self.weights.items():
            if (weight.size_bytes or 0) <= MAX_LITERAL_BYTES and not self._tensors[index].number(10, "I"):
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
