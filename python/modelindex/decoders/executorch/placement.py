"""Which delegate runs each node of an ETRecord's edge graph. The graph predates delegation, so the maps must say."""

from modelindex.decoders.executorch.archive import Archive, GraphEntry, handles
from modelindex.decoders.executorch.link import InferredProgram
from modelindex.decoders.exported.document import Node, Placement


def placement(archive: Archive, graph: GraphEntry, link: InferredProgram | None) -> Placement | None:
    """None if nothing is delegated.

    The pieces of a decomposed operator share a debug handle, and a delegate may take only some of them. The program's
    kernels then tell which stayed outside; without a program, they all count as delegated.
    """
    method = archive.method_of(graph)
    mapped, calls = (archive.handle_map or {}).get(method, {}), (archive.delegate_map or {}).get(method)
    if graph.kind != "edge" or not calls:
        return None
    backends = {handle: call["name"] for index, call in calls.items() for handle in handles(mapped.get(index))}
    outside = {
        (handle, family(kernel))
        for index, kernel in (link.kernels(method) if link else {}).items()
        for handle in handles(mapped.get(index))
        if handle in backends
    }

    def backend_of(node: Node) -> str | None:
        handle = node.debug_handle
        return (
            None if handle is None or (outside and (handle, family(node.operator)) in outside) else backends.get(handle)
        )

    return backend_of


def family(operator: str) -> str:
    """`aten.addmm` for both the operator `aten.addmm.default` and its kernel `aten::addmm.out`."""
    return ".".join(operator.replace("::", ".").split(".")[:2])
