"""A Paddle program as a graph. Every operator is a node, those for ports and parameters too."""

from collections import ChainMap
from typing import Literal

from msgspec.structs import replace

from modelindex.formats.analysis.macs import is_heavy
from modelindex.formats.graph import Body, Graph, Node, Value, subgraph
from modelindex.formats.paddle.ir import Operation, Program, Variable

_KINDS: dict[str, Literal["input", "output"]] = {
    **dict.fromkeys(("feed", "pd_op.feed", "pd_op.data"), "input"),
    **dict.fromkeys(("fetch", "pd_op.fetch"), "output"),
}
_NAMING = ("builtin.parameter", "pd_op.feed", "pd_op.data", "pd_op.fetch")
_NEVER_FILLED = "XShape"
_BODIES = {"pd_op.if": ("then", "else")}


def graph_of(program: Program) -> Graph:
    ports = {variable.name: replace(variable) for variable in program.feeds + program.fetches}
    inputs, outputs = ([ports[variable.name] for variable in side] for side in (program.feeds, program.fetches))
    kind = "inference" if outputs else "training"
    graph = Graph("main", inputs, outputs, lambda: _Reader(program, ports).main(), kind)
    graph.operators = {None: program.operator_counts}
    if (costs := program.read_costs) and (modes := program.read_modes) and program.block_count == 1:
        graph.read_calls = lambda operators: (costs if any(map(is_heavy, operators)) else modes)(operators)
    return graph


class _Reader:
    def __init__(self, program: Program, ports: dict[str, Variable]) -> None:
        self._program, self._ports = program, ports
        self._pending = dict(enumerate(program.blocks))

    def main(self) -> Body:
        graph = self._block("main", 0, ChainMap())
        if self._program.feeds:
            return graph.body
        written = {value for node in graph.walk() for value in node.outputs}
        unfed = [value for value in graph.users if value.kind == "tensor" and not (value.stored or value in written)]
        return graph.body._replace(implicit_inputs=unfed)

    def _block(self, name: str, number: int, outer: ChainMap[str, Variable]) -> Graph:
        block = self._pending.pop(number)
        values = outer.new_child({key: self._value(key, variable) for key, variable in block.variables.items()})
        nodes = [self._node(op, values) for op in block.operations]
        weights = [value for value in values.maps[0].values() if value.stored]
        return subgraph(name, [values[key] for key in block.arguments], (), Body(nodes, weights))

    def _value(self, name: str, declared: Variable) -> Variable:
        if name in self._program.parameters:
            return replace(self._program.parameters[name], stored=name)
        return self._ports.get(name) or replace(declared, name=name)

    def _node(self, op: Operation, values: ChainMap[str, Variable]) -> Node:
        def slot(name: str, keys: list[str]) -> list[Value]:
            if name == _NEVER_FILLED:  # Paddle-Lite reuses its name for a real tensor
                return [Variable(key, kind="placeholder") for key in keys]
            return [values.setdefault(key, Variable(key, kind="unknown")) for key in keys]

        if op.type in _NAMING:  # PIR numbers its values, and these operators name theirs
            name = str(op.attributes.get("parameter_name") or op.attributes.get("name"))
            for key in op.outputs.get("0", ()):
                values[key] = self._value(name, values[key])
                values[key].id = key
        arguments: list[tuple[str, object]] = [(name, slot(name, keys)) for name, keys in op.inputs.items()]
        arguments += op.attributes.items()
        for body, name in zip(op.blocks, _BODIES.get(op.type) or ["body"] * len(op.blocks), strict=False):
            if body in self._pending:
                arguments.append((name, self._block(name, body, values)))
        node = Node(op.type, arguments, [value for item in op.outputs.items() for value in slot(*item)])
        if op.type in _KINDS and not (op.type == "pd_op.data" and any(value.stored for value in node.outputs)):
            node.kind = _KINDS[op.type]
        return node
