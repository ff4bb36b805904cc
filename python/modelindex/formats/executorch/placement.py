"""Which instruction, and so which delegate, runs each node of an ETRecord's edge graph.

The graph predates delegation. The record maps each instruction to a debug handle for every node that it runs, but the
pieces of a decomposed operator, such as attention, share one handle. They are told apart by the kernels of the inferred
program, by the number of pieces in each delegate call, and by the order of the data. Without a program, pieces that a
kernel may run count as delegated, and as doubtful.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import repeat

from modelindex.formats.executorch.archive import Archive, handles
from modelindex.formats.executorch.link import InferredProgram
from modelindex.formats.graph import Instruction, Node
from modelindex.formats.torch import export_schema as json
from modelindex.formats.torch.export_schema import CALL_DELEGATE

_VIEW = "aten.view_copy"
"""Outside a delegate, a view needs no instruction."""


class Placement:
    def __init__(self, archive: Archive, method: str, link: InferredProgram | None) -> None:
        self._method, self._link = method, link
        mapped, calls = (archive.handle_map or {}).get(method, {}), (archive.delegate_map or {}).get(method, {})
        self._mapped = {index: value for index, value in mapped.items() if index.isdecimal() and len(index) < 20}
        self._backends = {int(index): calls[index]["name"] for index in calls if index in self._mapped}
        self.doubtful: set[str] = set()
        """Operators that may run outside their delegate. Filled by `delegates`."""

    def instructions(self) -> list[Instruction]:
        """In order, and without their nodes."""
        mapped = sorted((int(index), list(dict.fromkeys(handles(value)))) for index, value in self._mapped.items())
        return [
            Instruction(self._method, index, self._backends.get(index), self._kernels.get(index), found)
            for index, found in mapped
        ]

    def delegates(self, nodes: list[json.Node]) -> list[str | None]:
        """Which of two like pieces is delegated does not change the counts, so no node's inputs are read."""
        found: list[str | None] = [None] * len(nodes)
        if not self._backends or any(node.target.endswith(CALL_DELEGATE) for node in nodes):
            return found
        for place, indexes in self._assign(nodes, {}):
            found[place] = self._delegate(indexes)
            if self._is_doubtful(indexes):
                self.doubtful.add(nodes[place].operator)
        return found

    def place(self, graph_nodes: list[Node]) -> list[Instruction]:
        """Give each node its instructions and delegate, and each instruction its nodes."""
        steps = {step.index: step for step in self.instructions()}
        nodes = list(_outside_calls(graph_nodes))
        calls = [node for node in nodes if node.operator == CALL_DELEGATE]
        for call, index in zip(calls, sorted(self._backends), strict=False):  # recorded after delegation
            steps[index].nodes = [node for body in call.subgraphs for node in body.walk()]
            for node in (call, *steps[index].nodes):
                node.instructions = (index,)
        nodes = [node for node in nodes if node.operator != CALL_DELEGATE]
        writers = {value: place for place, node in enumerate(nodes) for value in node.outputs}
        sources = {place: [writers[v] for v in node.inputs if v in writers] for place, node in enumerate(nodes)}
        for place, indexes in sorted(self._assign(nodes, sources)):
            node = nodes[place]
            node.instructions = tuple(index for index in indexes if not (calls and index in self._backends))
            node.delegate, node.may_be_outside = self._delegate(node.instructions), self._is_doubtful(node.instructions)
            for index in node.instructions:
                steps[index].nodes.append(node)
        return list(steps.values())

    @cached_property
    def _kernels(self) -> dict[int, str]:
        return self._link.kernels(self._method) if self._link else {}

    def _delegate(self, indexes: Sequence[int]) -> str | None:
        return next(filter(None, map(self._backends.get, indexes)), None)

    def _is_doubtful(self, indexes: Sequence[int]) -> bool:
        return len(indexes) > 1 and len({index in self._backends for index in indexes}) > 1

    def _assign(
        self, nodes: Sequence[json.Node | Node], sources: dict[int, list[int]]
    ) -> Iterator[tuple[int, Sequence[int]]]:
        """The instructions that may run each node. Nodes, and the sources of their inputs, are places in `nodes`."""
        claims: dict[int | None, dict[int, int]] = defaultdict(dict)
        for index, mapped in self._mapped.items():
            number = int(index)
            for claimed in handles(mapped):
                claims[claimed][number] = claims[claimed].get(number, 0) + 1
        pieces = defaultdict(list)
        for place, node in enumerate(nodes):
            pieces[node.debug_handle].append(place)
        for handle, places in pieces.items():
            room = claims.get(handle, {})
            is_whole = len(room) < 2 and (len(places) == 1 or len(places) <= sum(room.values()))
            if is_whole or not (self._link or room.keys() <= self._backends.keys()):
                yield from zip(places, repeat(sorted(room)))
            else:
                families = {place: family(nodes[place].operator) for place in places}
                yield from ((place, [index]) for place, index in self._share(families, room, sources).items())

    def _share(self, families: dict[int, str], room: dict[int, int], sources: dict[int, list[int]]) -> dict[int, int]:
        """Each piece goes to the first instruction that can take it, no earlier than those of its inputs."""
        calls = sorted(room.keys() & self._backends.keys())
        kernels = defaultdict(list)
        for index in sorted(room.keys() - calls):
            kernels[family(self._kernels.get(index, ""))].append(index)
        left, chosen, ready = Counter(families.values()), dict[int, int](), dict[int, int]()
        has_room_for_views = sum(room.values()) >= len(families)

        def choose(place: int, options: list[int]) -> None:
            if options:
                index = next((index for index in options if index >= ready[place]), options[-1])
                chosen[place] = ready[place] = index
                room[index] -= 1

        for place, name in families.items():
            ready[place] = max((ready.get(source, 0) for source in sources.get(place, ())), default=0)
            options = [index for index in kernels[name] if room[index] > 0]
            if len(options) < left[name] and (name != _VIEW or has_room_for_views):
                options = sorted(options + [index for index in calls if room[index] > 0]) or calls
            left[name] -= 1
            choose(place, options)

        # Other views fill the room that is left: first beside a piece of the same call, then anywhere.
        beside = defaultdict(set)
        for place in families:
            for source in sources.get(place, ()):
                beside[place].add(chosen.get(source))
                beside[source].add(chosen.get(place))
        for anywhere in (False, True):
            for place in [place for place, name in families.items() if name == _VIEW and place not in chosen]:
                choose(place, [index for index in calls if room[index] > 0 and (anywhere or index in beside[place])])
        # A pass that ran after recording may have replaced an operator.
        renamed = [index for indexes in kernels.values() for index in indexes if room[index] > 0]
        for place in [place for place, name in families.items() if name != _VIEW and place not in chosen]:
            choose(place, sorted(index for index in renamed if room[index] > 0))
        return chosen


@lru_cache(maxsize=4096)
def family(operator: str) -> str:
    """`aten.addmm` for both the operator `aten.addmm.default` and its kernel `aten::addmm.out`."""
    return ".".join(operator.replace("::", ".").split(".")[:2])


def _outside_calls(nodes: list[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        for body in node.subgraphs if node.operator != CALL_DELEGATE else ():
            yield from _outside_calls(body.nodes)
