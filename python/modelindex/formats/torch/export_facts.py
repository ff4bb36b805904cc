"""An exported program and the torch.save files beside it, as rows."""

from collections import Counter
from typing import Literal

from modelindex._native import Source
from modelindex.errors import DamagedError
from modelindex.formats.facts import add_nested
from modelindex.formats.torch.export_schema import DelegateOf, Document, dtype_name
from modelindex.paths import INSIDE
from modelindex.schema import Artifact, Graph, Operator, Port, Tensor


def describe_graph(
    artifact: Artifact, name: str, kind: str, document: Document, placement: DelegateOf | None = None
) -> set[str]:
    """Give the names of the weights that lowered modules hold."""
    nodes = list(document.graph.walk())
    lowered = [(node, module) for node in nodes if (module := node.lowered())]
    counts = Counter((node.operator, placement(node) if placement else None) for node in nodes)
    for call, module in lowered:
        counts[call.operator, None] -= 1
        counts.update((node.operator, module.backend_id) for node in (call, *module.original_module.graph.walk()))
    artifact.graphs.append(Graph(name, kind, len(nodes)))
    artifact.operators += [Operator(name, operator, count, backend) for (operator, backend), count in (+counts).items()]
    artifact.ports += ports(name, document)
    return {weight for _, module in lowered for weight in module.original_module.graph_module.signature.stored.values()}


def ports(name: str, document: Document) -> list[Port]:
    def port(direction: Literal["input", "output"], position: int, value: str | None) -> Port:
        meta = document.graph.tensor(value)
        if meta is None:
            return Port(name, direction, position, value, None, None)
        return Port(name, direction, position, value, dtype_name(meta.dtype), meta.shape)

    signature = document.graph_module.signature
    return [
        *(port("input", *item) for item in enumerate(signature.inputs)),
        *(port("output", *item) for item in enumerate(signature.outputs)),
    ]


def describe_saved(artifact: Artifact, member: str, source: Source) -> list[Tensor]:
    """Add the pickles and imports of a member that torch.save or pickle wrote, and give its tensors."""
    if not source.size:  # how exporters write None
        return []
    saved = add_nested(artifact, member, source, by_pickle=True)
    if saved is None:
        raise DamagedError(f"{member} is neither a torch.save zip nor a pickle")
    if fault := saved.fault(member):
        raise fault
    for tensor in saved.tensors:
        tensor.storage = tensor.storage and member + INSIDE + tensor.storage
    return saved.tensors


def distinct(tensors: list[Tensor]) -> list[Tensor]:
    """Each method of a module stores that module's weights again. Keep the first of each name, dtype and shape."""
    first: dict[tuple[object, ...], Tensor] = {}
    for tensor in tensors:
        first.setdefault((tensor.name, tensor.dtype, *(tensor.shape or ())), tensor)
    return list(first.values())
