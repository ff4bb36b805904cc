"""Which delegate runs each node of an ETRecord's edge graph. The graph predates delegation, so the maps must say.

The pieces of a decomposed operator share a debug handle, and a delegate may take only some of them. The kernels of the
inferred program tell which stayed outside. Without a program they all count as delegated, and as doubtful.
"""

from modelindex.formats.executorch.archive import Archive, GraphEntry, handles
from modelindex.formats.executorch.link import InferredProgram
from modelindex.formats.torch.export_schema import CALL_DELEGATE, Node


class Placement:
    def __init__(self, archive: Archive, graph: GraphEntry, link: InferredProgram | None) -> None:
        method, self._graph = archive.method_of(graph), archive.document(graph).graph
        calls = (archive.delegate_map or {}).get(method, {}) if graph.kind == "edge" else {}
        if calls and any(node.target.endswith(CALL_DELEGATE) for node in self._graph.walk()):
            calls = {}  # recorded after delegation, so the graph itself says
        mapped = (archive.handle_map or {}).get(method, {}) if calls else {}
        self._backends: dict[int | None, str] = {
            handle: call["name"] for index, call in calls.items() for handle in handles(mapped.get(index))
        }
        split = [(index, handle) for index in mapped.keys() - calls for handle in handles(mapped[index])]
        split = [(index, handle) for index, handle in split if handle in self._backends]
        kernels = link.kernels(method) if link and split else {}
        self._outside = {(handle, family(kernels[index])) for index, handle in split if index in kernels}
        self._doubtful = set() if link else {handle for _, handle in split}

    def __call__(self, node: Node) -> str | None:
        if not self._backends or (self._outside and (node.debug_handle, family(node.operator)) in self._outside):
            return None
        return self._backends.get(node.debug_handle)

    def doubtful_operators(self) -> set[str]:
        nodes = self._graph.walk() if self._doubtful else ()
        return {node.operator for node in nodes if node.debug_handle in self._doubtful}


def family(operator: str) -> str:
    """`aten.addmm` for both the operator `aten.addmm.default` and its kernel `aten::addmm.out`."""
    return ".".join(operator.replace("::", ".").split(".")[:2])
