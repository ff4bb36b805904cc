"""The part of a flow around a name."""

from collections import defaultdict
from collections.abc import Mapping
from difflib import get_close_matches
from fnmatch import fnmatchcase

from modelindex.errors import UsageError
from modelindex.graph.flow import Flow, Vertex


def focus(flow: Flow, pattern: str, depth: int) -> Flow:
    """The nodes that `pattern` names, and those up to `depth` steps before or after them. Cut edges end in a stub."""
    found = _find(flow, pattern)
    readers: dict[Vertex, list[Vertex]] = defaultdict(list)
    for node in flow.nodes:
        for source in dict.fromkeys(node.sources):
            readers[source].append(node)
    kept = _reach(found, {node: node.sources for node in flow.nodes}, depth) | _reach(found, readers, depth)
    for node in found:
        node.marked = True

    nodes = []
    for node in (node for node in flow.nodes if node in kept):
        cut_sources, cut_readers = set(node.sources) - kept, set(readers[node]) - kept
        node.sources = [source for source in node.sources if source in kept]
        if cut_sources:
            node.sources.append(stub := _stub(cut_sources))
            nodes.append(stub)
        nodes.append(node)
        if cut_readers:
            nodes.append(stub := _stub(cut_readers))
            stub.sources.append(node)
    return Flow(nodes, flow.is_tree)


def _names(node: Vertex) -> list[str]:
    return [
        node.title,
        node.name,
        node.module,
        *node.aliases,
        *(value.label for value in (*node.results, *node.weights)),
    ]


def _find(flow: Flow, pattern: str) -> list[Vertex]:
    """A name may hold `[` or `*` itself, so it is a glob only if nothing has exactly that name."""
    found = [node for node in flow.nodes if pattern in _names(node)]
    found = found or [node for node in flow.nodes if any(fnmatchcase(name, pattern) for name in _names(node) if name)]
    if not found:
        names = sorted({name for node in flow.nodes for name in _names(node)})
        similar = [name for name in names if pattern in name][:5] or get_close_matches(pattern, names)
        hint = f"; similar names: {', '.join(similar)}" if similar else ""
        raise UsageError(f"no operator, value or module is named {pattern!r}{hint}")
    return found


def _reach(start: list[Vertex], steps: Mapping[Vertex, list[Vertex]], depth: int) -> set[Vertex]:
    reached, edge = set(start), set(start)
    for _ in range(depth):
        edge = {step for node in edge for step in steps.get(node, ())} - reached
        if not edge:
            break
        reached |= edge
    return reached


def _stub(hidden: set[Vertex]) -> Vertex:
    titles = {node.title for node in hidden}
    title = titles.pop() if len(hidden) == 1 else f"{len(hidden):,} more"
    return Vertex(f"… {title}", "summary")
