"""The exported programs of a .pt2 or an ETRecord as flows."""

from collections.abc import Container, Iterable, Mapping
from functools import partial

from modelindex.decoders.executorch.record import ETRecord, read_etrecord
from modelindex.decoders.exported import program as exported
from modelindex.decoders.torch_export import read_pt2
from modelindex.render.graph.flow import FlowBuilder, Graphs, Group, Node, Value
from modelindex.sources import Target


def pt2_graphs(target: Target) -> Graphs:
    return Graphs({name: partial(_add_program, program, {}) for name, program in read_pt2(target).items()})


def etrecord_graphs(target: Target) -> Graphs:
    record = read_etrecord(target)
    edge = {
        name: partial(_add_program, found, _partitions(record, name)) for name, found in record.edge_programs.items()
    }
    others = record.graph_map | ({"exported_program": record.exported_program} if record.exported_program else {})
    return Graphs(edge, {name: partial(_add_program, program, {}) for name, program in others.items()})


def _partitions(record: ETRecord, method: str) -> dict[int, Group]:
    """The delegate call that runs each node, by the node's identity."""
    groups = {}
    for step in record.instructions(method) if method in record.methods else ():
        if step.delegate:
            group = Group(f"{step.delegate}, instruction {step.index}", delegate=step.delegate)
            groups |= {id(node): group for node in step.nodes}
    return groups


def _add_program(program: exported.ExportedProgram, partitions: Mapping[int, Group], builder: FlowBuilder) -> None:
    for value in program.graph.inputs:
        if value.name in program.stored:
            builder.store(value.name, Value(program.stored[value.name], value.dtype, value.shape))
    _add_graph(builder, program.graph, partitions, stored=program.stored, returned=program.outputs)


def _add_graph(
    builder: FlowBuilder,
    graph: exported.Graph,
    partitions: Mapping[int, Group],
    stored: Container[str | None],
    returned: list[exported.Value],
) -> None:
    for value in graph.inputs:
        if value.name not in stored:
            builder.add(Node("input", "input"), writes=_by_name([value]))
    for call in graph.nodes:
        node = Node(call.operator, name=call.name or "", module=call.module or "")
        if group := partitions.get(id(call)):
            group.parent, node.group = group.parent or builder.group, group
        builder.add(node, [value.name for value in call.inputs], _by_name(call.outputs))
        for body in call.subgraphs:
            with builder.scope(body.name, node, None if node.delegate else call.delegate):
                _add_graph(builder, body, {} if call.delegate else partitions, (), body.outputs)
    for value in graph.outputs:
        title = "output" if value in returned else "mutation"
        builder.add(Node(title, "output", results=list(_by_name([value]).values())), [value.name])


def _by_name(values: Iterable[exported.Value]) -> dict[str | None, Value]:
    return {value.name: Value(value.name or "", value.dtype, value.shape) for value in values}
