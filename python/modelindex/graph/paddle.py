"""A Paddle program as a flow."""

from collections import ChainMap

from modelindex.formats.paddle.facts import GRAPH
from modelindex.formats.paddle.ir import Block, Operation, Variable
from modelindex.formats.paddle.model import PARSERS
from modelindex.graph.flow import FlowBuilder, Graphs, Kind, Node, Value
from modelindex.storage import Target, open_model

_PORTS: dict[str, Kind] = {
    **dict.fromkeys(("feed", "pd_op.feed", "pd_op.data"), "input"),
    **dict.fromkeys(("fetch", "pd_op.fetch"), "output"),
}
_PORT_LISTS = ("feed", "fetch")
_BODIES = {"pd_op.if": ("then", "else")}


def paddle_graphs(format: str, target: Target) -> Graphs:
    """The weights are not needed, so a program whose weights are missing or damaged is drawn too."""
    blocks = PARSERS[format](open_model(target).source).blocks
    return Graphs({GRAPH: lambda builder: _add_block(builder, dict(enumerate(blocks)), 0, ChainMap())})


def _add_block(builder: FlowBuilder, pending: dict[int, Block], number: int, outer: ChainMap[str, Variable]) -> None:
    block = pending.pop(number)
    variables = outer.new_child(block.variables)
    for name in block.arguments:
        builder.add(Node("argument", "input"), writes={name: _value(variables[name])})
    read = {name for op in block.operations for name in _names(op.inputs)}
    never_written = read - {name for op in block.operations for name in _names(op.outputs)}
    for name, variable in block.variables.items():
        if variable.kind in _PORT_LISTS or name in _PORT_LISTS:
            continue
        if variable.persistable:
            builder.store(name, _value(variable))
        elif number == 0 and name in never_written:
            builder.add(Node("input", "input"), writes={name: _value(variable)})  # a training program has no feeds

    for op in block.operations:
        node = _add_operation(builder, op, variables)
        for body, label in zip(op.blocks, _BODIES.get(op.type) or ["body"] * len(op.blocks), strict=False):
            if body in pending:
                with builder.scope(label, node):
                    _add_block(builder, pending, body, variables)


def _add_operation(builder: FlowBuilder, op: Operation, variables: ChainMap[str, Variable]) -> Node | None:
    results = [variables.get(name) or Variable(name) for name in _names(op.outputs)]
    given_name = str(op.attributes.get("parameter_name") or op.attributes.get("name") or "")
    kind = _PORTS.get(op.type, "operator")
    if op.type == "builtin.parameter" or (kind == "input" and any(result.persistable for result in results)):
        for result in results:
            builder.store(result.name, _value(result, given_name))
        return None
    node = Node(op.type, kind)
    if kind == "output":
        fetched = [variables.get(name) or Variable(name) for name in _names(op.inputs)]
        node.results = [_value(variable, given_name) for variable in fetched]
        return builder.add(node, _names(op.inputs))
    if not _names(op.inputs) and "value" in op.attributes:
        node.notes.append(f"= {op.attributes['value']}")
    writes = {
        result.name: _value(result, given_name if kind == "input" else "")
        for result in results
        if not result.persistable
    }
    return builder.add(node, _names(op.inputs), writes)


def _names(slots: dict[str, list[str]]) -> list[str]:
    return [name for names in slots.values() for name in names]


def _value(variable: Variable, name: str = "") -> Value:
    return Value(name or variable.name, variable.dtype, variable.shape)
