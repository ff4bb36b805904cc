"""Core ML: an .mlmodel, alone or inside an .mlpackage, and the network of a compiled .mlmodelc."""

from collections import Counter
from collections.abc import Iterator
from struct import unpack
from typing import Any

from modelindex.errors import FormatError
from modelindex.formats.facts import UNKNOWN, claim_data, claim_if_present
from modelindex.formats.graph import Graph, Value, add_graph, add_ports
from modelindex.formats.wire.protobuf import Schema
from modelindex.schema import Artifact, Tensor
from modelindex.storage.folder import Folder, ModelFile

_SCHEMA = Schema(
    Model={"version": (1, "int32"), "description": (2, "Description"), "program": (502, "Program")},
    Description={
        "inputs": (1, "Feature[]"),
        "outputs": (10, "Feature[]"),
        "functions": (20, "Span"),
        "metadata": (100, "Metadata"),
    },
    Metadata={"properties": (100, "Property[]")},
    Property={"key": (1, "string"), "value": (2, "string")},
    Feature={"name": (1, "string"), "type": (3, "FeatureType")},
    FeatureType={"array": (5, "Array")},
    Array={"shape": (1, "int64[]"), "dtype": (2, "int32")},
    Program={"functions": (2, "NamedFunction[]")},
    NamedFunction={"key": (1, "string"), "value": (2, "Function")},
    Function={"opset": (2, "string"), "blocks": (3, "NamedBlock[]")},
    NamedBlock={"key": (1, "string"), "value": (2, "Block")},
    Block={"operations": (3, "Operation[]")},
    Operation={
        "type": (1, "string"),
        "inputs": (2, "NamedArgument[]"),
        "outputs": (3, "Output[]"),
        "blocks": (4, "Block[]"),
        "attributes": (5, "NamedValue[]"),
    },
    NamedArgument={"value": (2, "Argument")},
    Argument={"bindings": (1, "NamedValue[]")},
    Output={"name": (1, "string")},
    NamedValue={"value": (2, "Value")},
    Value={"type": (2, "ValueType"), "blob": (5, "Blob")},
    ValueType={"tensor": (1, "TensorType")},
    TensorType={"dtype": (1, "int32"), "dims": (3, "Dimension[]")},
    Dimension={"constant": (1, "Constant")},
    Constant={"size": (1, "int64")},
    Blob={"file": (1, "string"), "offset": (2, "uint64")},
)
_PORT_DTYPES = {65552: "float16", 65568: "float32", 65600: "float64", 131080: "int8", 131104: "int32"}
_DTYPES = {1: "bool", 10: "float16", 11: "float32", 12: "float64", 13: "bfloat16"}
_DTYPES |= {21 + at: f"int{bits}" for at, bits in enumerate((8, 16, 32, 64, 4))}
_DTYPES |= {31 + at: f"uint{bits}" for at, bits in enumerate((8, 16, 32, 64, 4, 2, 1, 6, 3))}
_COMPILED_WEIGHTS = {"model.mil": "weights/weight.bin", "model.espresso.net": "model.espresso.weights"}
_BLOB_HEADER_SIZE = 24


def decode(file: ModelFile, artifact: Artifact) -> None:
    if file.name in _COMPILED_WEIGHTS:
        _decode_compiled(file, artifact)
        return
    model = _SCHEMA.skim("Model", file.source, "the model")
    description = model.description
    if not (description.inputs or description.outputs or description.functions.size):
        raise FormatError("it is some other protobuf")
    artifact.format_version = str(model.version)
    properties = {pair.key: pair.value for pair in description.metadata.properties}
    artifact.producer_version = properties.get("com.github.apple.coremltools.version")
    add_ports(artifact, Graph("main", _values(description.inputs), _values(description.outputs)))
    last_blobs = _add_program(artifact, model.program)
    # Small constants are inside the program, and the older kinds of model keep all of theirs there.
    artifact.parameter_count = artifact.weight_bytes = UNKNOWN
    if not last_blobs:
        artifact.tensor_count = UNKNOWN
    elif file.folder is not None:
        artifact.weight_bytes = _claim_weights(file.folder, last_blobs)


def _values(features: Any) -> list[Value]:
    return [Value(it.name, _PORT_DTYPES.get(it.type.array.dtype), list(it.type.array.shape) or None) for it in features]


def _decode_compiled(file: ModelFile, artifact: Artifact) -> None:
    artifact.tensor_count = UNKNOWN
    artifact.note("compiled", True)
    if file.folder is not None:
        artifact.note("weights_file_bytes", claim_if_present(file.folder, _COMPILED_WEIGHTS[file.name]))
        claim_if_present(file.folder, "coremldata.bin")


def _add_program(artifact: Artifact, program: Any) -> dict[str, int]:
    """Gives the offset of the last blob in each weights file."""
    last_blobs: dict[str, int] = {}
    for function in program.functions:
        blocks = (block.value for block in function.value.blocks if block.key == function.value.opset)
        operations = [operation for block in blocks for operation in _operations(block)]
        calls = Counter(operation.type for operation in operations)
        add_graph(artifact, Graph(function.key, kind="function", operators={None: calls}))
        for operation in operations:
            bindings = (binding for argument in operation.inputs for binding in argument.value.bindings)
            for value in (named.value for named in (*operation.attributes, *bindings) if named.value.blob.file):
                place, offset, kind = value.blob.file.removeprefix("@model_path/"), value.blob.offset, value.type.tensor
                last_blobs[place] = max(last_blobs.get(place, 0), offset)
                name = operation.outputs[0].name if operation.outputs else None
                shape = [dim.constant.size for dim in kind.dims]
                artifact.tensors.append(Tensor(name, _DTYPES.get(kind.dtype), shape, storage=f"{place}@{offset}"))
    return last_blobs


def _operations(block: Any) -> Iterator[Any]:
    for operation in block.operations:
        yield operation
        for inner in operation.blocks:
            yield from _operations(inner)


def _claim_weights(folder: Folder, last_blobs: dict[str, int]) -> int:
    needed = {}
    for name, offset in last_blobs.items():
        needed[name] = offset + _BLOB_HEADER_SIZE
        if (source := folder.open(name)) is not None and source.size >= needed[name]:
            needed[name] = sum(unpack("<8xQQ", source.read(offset, _BLOB_HEADER_SIZE)))  # its size and its start
    return claim_data(folder, needed, "weights file")
