"""TensorFlow's SavedModel: `saved_model.pb`, and in `variables/` a sorted table of tensors and their data files."""

from collections import Counter
from collections.abc import Iterator
from io import BytesIO
from typing import Any

from modelindex._native import Source, tensor_fingerprint
from modelindex.errors import DamagedError
from modelindex.formats.facts import (
    UNKNOWN,
    add_property,
    claim_data,
    claim_if_present,
)
from modelindex.formats.graph import Graph, Value, add_graph
from modelindex.formats.wire.skim import SkimmingSchema
from modelindex.schema import Artifact, Tensor
from modelindex.storage.folder import Folder, ModelFile

_SCHEMA = SkimmingSchema(
    SavedModel={"version": (1, "int64"), "meta_graphs": (2, "MetaGraph[]")},
    MetaGraph={"info": (1, "Info"), "graph": (2, "Graph"), "signatures": (5, "NamedSignature[]")},
    Info={"tags": (4, "string[]"), "tensorflow_version": (5, "string")},
    Graph={"nodes": (1, "Node[]"), "library": (2, "Library")},
    Library={"functions": (1, "Function[]")},
    Function={"nodes": (3, "Node[]")},
    Node={"op": (2, "string")},
    NamedSignature={"key": (1, "string"), "value": (2, "Signature")},
    Signature={"inputs": (1, "NamedPort[]"), "outputs": (2, "NamedPort[]")},
    NamedPort={"key": (1, "string"), "value": (2, "Port")},
    Port={"dtype": (2, "int32"), "shape": (3, "Shape")},
    Shape={"dims": (2, "Dimension[]"), "unknown_rank": (3, "bool")},
    Dimension={"size": (1, "int64")},
    Bundle={"shard_count": (1, "int32")},
    Variable={
        "dtype": (1, "int32"),
        "shape": (2, "Shape"),
        "shard": (3, "int32"),
        "offset": (4, "int64"),
        "size": (5, "int64"),
        "crc": (6, "fixed32"),
    },
)
_DTYPE_NAMES = """
float32 float64 int32 uint8 int16 int8 string complex64 int64 bool qint8 quint8 qint32 bfloat16 qint16 quint16 uint16
complex128 float16 resource variant uint32 uint64 float8_e5m2 float8_e4m3fn
"""
_DTYPES = dict(enumerate(_DTYPE_NAMES.split(), 1))
_VARIABLE_OPERATORS = {"Variable", "VariableV2", "VarHandleOp"}
_INDEX = "variables/variables.index"
_TABLE_MAGIC = 0xDB4775248B80FB57.to_bytes(8, "little")
_FOOTER_SIZE = 48


def decode(file: ModelFile, artifact: Artifact) -> None:
    model = _SCHEMA.skim("SavedModel", file.source, "the model")
    artifact.format_version = str(model.version)
    for meta_graph in model.meta_graphs:
        artifact.producer_version = meta_graph.info.tensorflow_version or None
        bodies = [meta_graph.graph, *meta_graph.graph.library.functions]
        calls = Counter(node.op for body in bodies for node in body.nodes)
        add_graph(artifact, Graph(",".join(meta_graph.info.tags) or "main", kind="graph", operators={None: calls}))
        for signature in meta_graph.signatures:
            if not signature.key.startswith("__"):
                _add_signature(artifact, signature.key, signature.value)

    folder = file.folder
    index = None if folder is None else folder.open(_INDEX)
    if folder is not None:
        claim_if_present(folder, _INDEX, "fingerprint.pb", "keras_metadata.pb")
        if index is not None:
            _add_variables(artifact, index, folder)
        elif any(operator.name in _VARIABLE_OPERATORS for operator in artifact.operators):
            raise DamagedError(f"its {_INDEX} is missing", kind="missing-companion")
    if not artifact.tensors:
        artifact.tensor_count = UNKNOWN  # A frozen graph keeps its weights in Const nodes.


def _add_signature(artifact: Artifact, name: str, signature: Any) -> None:
    add_graph(artifact, Graph(name, _values(signature.inputs), _values(signature.outputs), kind="signature"))
    add_property(artifact, "signature", name)


def _values(ports: Any) -> list[Value]:
    ports = sorted(ports, key=lambda port: port.key)
    return [Value(port.key, _DTYPES.get(port.value.dtype), _shape(port.value.shape)) for port in ports]


def _shape(shape: Any) -> list[int] | None:
    return None if shape.unknown_rank else [dim.size for dim in shape.dims]


def _add_variables(artifact: Artifact, index: Source, folder: Folder) -> None:
    entries = dict(_table(index))
    shard_count = _SCHEMA.parse("Bundle", entries.pop(b"", b""), _INDEX).shard_count
    needed: dict[str, int] = {}
    for key, value in entries.items():
        stored = _SCHEMA.parse("Variable", value, _INDEX)
        if stored.size > 0:
            data = f"variables/variables.data-{stored.shard:05}-of-{shard_count:05}"
            needed[data] = max(needed.get(data, 0), stored.offset + stored.size)
        # A key that starts with a zero is one slice of a variable that has its own entry.
        if not key.startswith((b"\0", b"_CHECKPOINTABLE_OBJECT_GRAPH")):
            artifact.tensors.append(_tensor(key.decode(errors="replace"), stored))
    claim_data(folder, needed, "data file")


def _tensor(name: str, stored: Any) -> Tensor:
    dtype, shape = _DTYPES.get(stored.dtype), _shape(stored.shape)
    row = Tensor(name.removesuffix("/.ATTRIBUTES/VARIABLE_VALUE"), dtype, shape)
    if stored.size > 0:
        row.size_bytes = stored.size
        row.fingerprint = tensor_fingerprint(str(dtype), shape or [], [], 0, stored.size, stored.crc)
    return row


def _table(table: Source) -> Iterator[tuple[bytes, bytes]]:
    """LevelDB's sorted table, uncompressed: a footer leads to a block that lists the other blocks."""
    footer = BytesIO(table.read(max(table.size - _FOOTER_SIZE, 0)))
    if not footer.getvalue().endswith(_TABLE_MAGIC):
        raise _garbled()
    _varint(footer), _varint(footer)
    for _, handle in _block(table, footer):
        yield from _block(table, BytesIO(handle))


def _block(table: Source, handle: BytesIO) -> Iterator[tuple[bytes, bytes]]:
    content = table.read(_varint(handle), _varint(handle))
    end = len(content) - 4 - 4 * int.from_bytes(content[-4:], "little")
    entries, key = BytesIO(content), b""
    while entries.tell() < end:
        shared, fresh, value_size = _varint(entries), _varint(entries), _varint(entries)
        key = key[:shared] + entries.read(fresh)
        yield key, entries.read(value_size)


def _varint(stream: BytesIO) -> int:
    value = 0
    for shift in range(0, 63, 7):
        if not (byte := stream.read(1)):
            break
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    raise _garbled()


def _garbled() -> DamagedError:
    return DamagedError(f"its {_INDEX} is cut short or garbled")
