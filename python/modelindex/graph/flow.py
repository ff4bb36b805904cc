"""What a drawing shows, whichever framework it comes from: nodes in order, each after those that it reads."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

Kind = Literal["operator", "input", "output", "module", "summary"]


@dataclass(eq=False)
class Value:
    name: str
    dtype: str | None = None
    shape: Sequence[object] | None = None
    used: bool = False

    @property
    def type(self) -> str:
        dims = "" if self.shape is None else f"[{', '.join(map(str, self.shape))}]"
        return f"{self.dtype or ''} {dims}".strip()


@dataclass(eq=False)
class Group:
    """A box around nodes: a method, the body of a branch or loop, or the part that a delegate runs."""

    label: str
    parent: Group | None = None
    caller: Node | None = None
    delegate: str | None = None


@dataclass(eq=False)
class Node:
    title: str
    kind: Kind = "operator"
    name: str = ""
    module: str = ""
    """The path of the module that makes the call."""
    notes: list[str] = field(default_factory=list)
    weights: list[Value] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)
    sources: list[Node] = field(default_factory=list, repr=False)
    group: Group | None = field(default=None, repr=False)
    marked: bool = False

    @property
    def shown_results(self) -> list[Value]:
        """Without the by-products that nothing reads, such as a batch norm's saved mean."""
        return [value for value in self.results if value.used] or self.results[:1]

    @property
    def groups(self) -> list[Group]:
        """The boxes around this node, outermost first."""
        found, group = [], self.group
        while group is not None:
            found.append(group)
            group = group.parent
        return found[::-1]

    @property
    def delegate(self) -> str | None:
        return next((group.delegate for group in self.groups if group.delegate), None)


@dataclass
class Flow:
    nodes: list[Node]
    is_tree: bool = False
    """Edges lead from a module to its children, and nodes are in depth-first order."""


def instructions(indexes: Sequence[int]) -> str:
    return f"instruction{'s' * (len(indexes) > 1)} {', '.join(map(str, indexes))}"


class FlowBuilder:
    """Joins nodes by the keys of the values that they read and write. A key may be written again."""

    def __init__(self) -> None:
        self.flow = Flow([])
        self.group: Group | None = None
        self._values: ChainMap[Hashable, tuple[Value, list[Node]]] = ChainMap()
        self._partitions: dict[tuple[Group | None, str], Group] = {}

    def store(self, key: Hashable, weight: Value) -> None:
        """A weight is listed inside each node that reads it."""
        self._values[key] = weight, []

    def add(
        self,
        node: Node,
        reads: Iterable[Hashable] = (),
        writes: Mapping[Any, Value] | None = None,
        is_branch: bool = False,
    ) -> Node:
        """A node at the end of a branch may not run, so the earlier writers of its values still count."""
        for key in dict.fromkeys(reads):
            if key in self._values:
                value, writers = self._values[key]
                value.used = True
                node.sources += writers
                if not writers:
                    node.weights.append(value)
        for key, value in (writes or {}).items():
            node.results.append(value)
            earlier = self._values[key][1] if is_branch and key in self._values else []
            self._values[key] = value, [*earlier, node]
        node.group = node.group or self.group
        self.flow.nodes.append(node)
        return node

    def partition(self, delegate: str, calls: Sequence[int]) -> Group:
        """The shaded box for what these instructions hand to a delegate."""
        label = f"{delegate}, {instructions(calls)}"
        return self._partitions.setdefault((self.group, label), Group(label, self.group, delegate=delegate))

    @contextmanager
    def scope(self, label: str | None, caller: Node | None = None, delegate: str | None = None) -> Iterator[None]:
        """A graph or body, boxed if it has a label. It sees the values around it, and its own stay inside."""
        outer, first = self.group, len(self.flow.nodes)
        if label is not None:
            self.group = Group(label, caller.group if caller else outer, caller, delegate)
        self._values = self._values.new_child()
        yield
        self.group, self._values = outer, self._values.parents
        if caller is not None and first < len(self.flow.nodes):
            self.flow.nodes[first].sources.append(caller)


@dataclass
class Graphs:
    """The graphs of a model by name, each as a function that adds it to a flow."""

    main: Mapping[str, Callable[[FlowBuilder], None]]
    """Those that are drawn unless one is asked for."""
    others: Mapping[str, Callable[[FlowBuilder], None]] = field(default_factory=dict)
