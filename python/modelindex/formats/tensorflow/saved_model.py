"""TensorFlow's SavedModel: `saved_model.pb`, and a checkpoint in `variables/`."""

from collections import Counter
from typing import Any

from modelindex.errors import DamagedError
from modelindex.formats.facts import UNKNOWN, add_property, claim_if_present
from modelindex.formats.graph import Graph, Value, add_graph
from modelindex.formats.tensorflow.checkpoint import add_variables
from modelindex.formats.tensorflow.messages import DTYPES, SHAPE_MESSAGES, VARIABLE_OPERATORS, shape_of
from modelindex.formats.wire.protobuf import Schema
from modelindex.schema import Artifact
from modelindex.storage.folder import ModelFile

_SCHEMA = Schema(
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
    **SHAPE_MESSAGES,
)
_INDEX = "variables/variables.index"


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
            add_variables(artifact, index, _INDEX, folder)
        elif any(operator.name in VARIABLE_OPERATORS for operator in artifact.operators):
            raise DamagedError(f"its {_INDEX} is missing", kind="missing-companion")
    if not artifact.tensors:
        artifact.tensor_count = UNKNOWN  # A frozen graph keeps its weights in Const nodes.


def _add_signature(artifact: Artifact, name: str, signature: Any) -> None:
    add_graph(artifact, Graph(name, _values(signature.inputs), _values(signature.outputs), kind="signature"))
    add_property(artifact, "signature", name)


def _values(ports: Any) -> list[Value]:
    ports = sorted(ports, key=lambda port: port.key)
    return [Value(port.key, DTYPES.get(port.value.dtype), shape_of(port.value.shape)) for port in ports]
