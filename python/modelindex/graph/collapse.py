"""Fit a large flow into a number of nodes, by putting a summary in place of each of some spans of nodes.

A span is consecutive, and nodes come after those that they read, so no summary makes a cycle.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from itertools import accumulate, groupby, islice, takewhile
from typing import NamedTuple

from modelindex.graph.flow import Flow, Group, Vertex, type_of

_READABLE = 50
_FEWEST_FOLDED_CALLS = 3
_BLOCK = re.compile(r"((?:.*?\.)?)(\d+)([./].*|)")
"""A module's path, split around its first number: `layers.`, `3`, `.attn.q`."""
_LONGEST_PERIOD = 1000
_FEWEST_FOLDED = 4
_LISTED_OPERATORS = 5


class Span(NamedTuple):
    start: int
    stop: int
    title: str


class _Block(NamedTuple):
    parent: str
    name: str
    places: list[int]
    calls: set[Hashable]

    def covers(self, other: "_Block") -> bool:
        return other.parent == self.parent and other.name != self.name and other.calls <= self.calls


def overview(flow: Flow, most: int) -> Flow:
    """Until it is readable, fold the repeated blocks, and then the delegate calls if there are several."""
    if flow.is_tree or len(flow.nodes) <= _READABLE:
        return collapse(flow, most)
    nodes = flow.nodes
    spans = list(_like_blocks(nodes)) or list(_repeats(nodes, _exactly))
    if _left(nodes, spans) > _READABLE:
        spans = min(spans, list(_repeats(nodes, _loosely)), key=lambda spans: round(_left(nodes, spans) / _READABLE))
    if _left(nodes, spans) > most:
        return collapse(flow, most)
    flow = _fold(flow, spans)
    calls: dict[Group, list[Vertex]] = defaultdict(list)
    for node in flow.nodes:
        if node.delegate and node.group and node.kind != "summary":
            calls[node.group].append(node)
    if len(flow.nodes) <= _READABLE or len(calls) < _FEWEST_FOLDED_CALLS:
        return flow
    return _summarize(flow, [(f"{len(inside):,} operators", inside) for inside in calls.values() if inside[1:]])


def _left(nodes: list[Vertex], spans: list[Span]) -> int:
    return len(nodes) - sum(span.stop - span.start - 1 for span in spans)


def collapse(flow: Flow, most: int) -> Flow:
    """The most detailed view that has at most `most` nodes."""
    nodes = flow.nodes
    if len(nodes) <= most:
        return flow
    if flow.is_tree:
        return _fold(flow, list(_branches(nodes, most)))
    for signature in (_exactly, _loosely):
        spans = list(_repeats(nodes, signature))
        if _left(nodes, spans) <= most:
            return _fold(flow, spans)
    return _fold(flow, list(_stretches(nodes, most)))


def _loosely(node: Vertex) -> Hashable:
    return node.title, node.delegate, len(node.groups), node.marked


def _exactly(node: Vertex) -> Hashable:
    return _loosely(node), *(type_of(value) for value in (*node.results, *node.weights))


def _like_blocks(nodes: list[Vertex]) -> Iterator[Span]:
    """Numbered modules that do nothing but what the sibling before them does, whatever their shapes."""
    blocks: list[_Block] = []
    for place, node in enumerate(nodes):
        if path := _BLOCK.fullmatch(node.module or (node.name if node.name.startswith("/") else "")):
            parent, number, inner = path.groups()
            if not blocks or blocks[-1].name != parent + number:
                blocks.append(_Block(parent, parent + number, [], set()))
            blocks[-1].places.append(place)
            blocks[-1].calls.add((inner, _loosely(node)))
    at = 0
    while at < len(blocks):
        first, rest = blocks[at], list(takewhile(blocks[at].covers, islice(blocks, at + 1, None)))
        at += 1 + len(rest)
        if sum(len(block.places) for block in rest) >= _FEWEST_FOLDED:
            names = list(dict.fromkeys(block.name for block in rest))
            yield Span(rest[0].places[0], rest[-1].places[-1] + 1, _more_like(first.name, names))


def _more_like(first: str, rest: list[str]) -> str:
    return rest[0] + (f" … {rest[-1]}" if rest[1:] else "") + f": {len(rest):,} more like {first}"


def _repeats(nodes: list[Vertex], signature: Callable[[Vertex], Hashable]) -> Iterator[Span]:
    """Where a run of nodes is repeated, as layers are, all but the first of the runs."""
    codes: dict[Hashable, int] = {}
    text = "".join(chr(codes.setdefault(signature(node), len(codes))) for node in nodes)
    start = 0
    while start < len(text):
        period, copies = _longest_repeat(text, start)
        if period * copies < _FEWEST_FOLDED:
            start += 1
            continue
        what = "the node" if period == 1 else f"the {period:,} nodes"
        times = "once more" if copies == 1 else f"{copies:,} more times"
        yield Span(start + period, start + period * (copies + 1), f"{what} before, {times}")
        start += period * (copies + 1)


def _longest_repeat(text: str, start: int) -> tuple[int, int]:
    """The length of a run at `start` and the number of its copies, for the run whose copies cover the most."""
    best, again = (0, 0), start
    while (again := text.find(text[start], again + 1, start + _LONGEST_PERIOD)) > 0:
        run, copies = text[start:again], 0
        if best[0] and len(run) % best[0] == 0 and len(run) <= best[0] * best[1]:
            continue  # several of the best run
        while text.startswith(run, again + copies * len(run)):
            copies += 1
        if copies * len(run) > best[0] * best[1]:
            best = len(run), copies
    return best


def _stretches(nodes: list[Vertex], most: int) -> Iterator[Span]:
    """Spans of about equal length, each ending where few values are alive: between layers, in most models."""
    places = {node: place for place, node in enumerate(nodes)}
    last_read = {source: place for place, node in enumerate(nodes) for source in node.sources}
    changes = [0] * (len(nodes) + 1)
    for source, place in last_read.items():
        changes[places[source] + 1] += 1
        changes[place + 1] -= 1
    alive = list(accumulate(changes))
    shortest, start = math.ceil(len(nodes) / max(most // 4, 1)), 0
    while start < len(nodes):
        stop = min(range(start + shortest, start + 2 * shortest), key=lambda at: alive[min(at, len(nodes))])
        stop = min(stop, len(nodes))
        first, last = start + (nodes[start].kind == "input"), stop - (nodes[stop - 1].kind == "output")
        if last - first > 1:
            yield Span(first, last, f"{last - first:,} nodes")
        start = stop


def _branches(nodes: list[Vertex], most: int) -> Iterator[Span]:
    """Modules that are like the sibling before them, and all that a breadth-first walk has no room for."""
    children: dict[Vertex | None, list[Vertex]] = defaultdict(list)
    for node in nodes:
        children[node.sources[0] if node.sources else None].append(node)
    starts = {node: place for place, node in enumerate(nodes)}
    stops: dict[Vertex, int] = {}
    forms: dict[Vertex, int] = {}
    for node in reversed(nodes):
        below = children[node]
        stops[node] = stops[below[-1]] if below else starts[node] + 1
        forms[node] = hash(
            (*node.notes, *((w.name, type_of(w)) for w in node.weights), *((c.title, forms[c]) for c in below))
        )

    queue: list[Vertex | None] = [None]
    room = most - 1  # each module in the queue has one place set aside, for a summary of its children
    for parent in queue:
        for _, run in groupby(children[parent], forms.get):
            first, *rest = run
            room -= (cost := 1 + bool(rest) + bool(children[first]))
            if room < 0:
                room += cost
                stop = stops[children[parent][-1]]
                yield Span(starts[first], stop, f"{stop - starts[first]:,} more modules")
                break
            if children[first]:
                queue.append(first)
            if rest:
                yield Span(starts[rest[0]], stops[rest[-1]], _more_like(first.title, [it.title for it in rest]))
        else:
            room += 1


def _fold(flow: Flow, spans: list[Span]) -> Flow:
    return _summarize(flow, [(title, flow.nodes[start:stop]) for start, stop, title in spans])


def _summarize(flow: Flow, parts: list[tuple[str, list[Vertex]]]) -> Flow:
    stand_ins: dict[Vertex, Vertex] = {}
    for title, inside in parts:
        stand_ins |= dict.fromkeys(inside, _summary(title, inside, flow.is_tree))
    sources: dict[Vertex, list[Vertex]] = defaultdict(list)
    for node in flow.nodes:
        shown = stand_ins.get(node, node)
        sources[shown] += [other for source in node.sources if (other := stand_ins.get(source, source)) is not shown]
    for node, its_sources in sources.items():
        node.sources = its_sources
    return Flow(list(sources), flow.is_tree)


def _summary(title: str, inside: list[Vertex], is_tree: bool) -> Vertex:
    summary = Vertex(title, "summary", marked=any(node.marked for node in inside))
    if is_tree:
        summary.notes.append(f"tensors: {sum(len(node.weights) for node in inside):,}")
        return summary
    counts = Counter(node.title for node in inside).most_common()
    summary.notes = [f"{count:,} {operator}" for operator, count in counts[:_LISTED_OPERATORS]]
    if others := sum(count for _, count in counts[_LISTED_OPERATORS:]):
        summary.notes.append(f"{others:,} more")
    delegates = Counter(node.delegate for node in inside if node.delegate)
    summary.results = inside[-1].results
    for groups in zip(*(node.groups for node in inside), strict=False):
        if len(set(groups)) == 1:
            summary.group = groups[0]
    if not summary.delegate:
        summary.notes += [f"{count:,} of them run by {delegate}" for delegate, count in delegates.items()]
    return summary
