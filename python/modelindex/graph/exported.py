"""The exported programs of a .pt2 or an ETRecord as flows."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from functools import partial

from modelindex.formats.executorch.record import ETRecord, Instruction, read_etrecord
from modelindex.formats.torch import export_program as exported
from modelindex.formats.torch.pt2 import read_pt2
from modelindex.graph.flow import FlowBuilder, Graphs, Node, Value, instructions
from modelindex.storage import Target

_Runners = Mapping[int, list[Instruction]]
"""The instructions that run a node, by the node's identity."""


def pt2_graphs(target: Target) -> Graphs:
    return Graphs({name: partial(_add_program, program, {}) for name, program in read_pt2(target).items()})


def etrecord_graphs(target: Target) -> Graphs:
    record = read_etrecord(target)
    edge = {name: partial(_add_program, found, _runners(record, name)) for name, found in record.edge_programs.items()}
    recorded = record.graph_map | ({"exported_program": record.exported_program} if record.exported_program else {})
    others = {name: partial(_add_program, program, {}) for name, program in recorded.items()}
    if len(edge) == 1:  # the record stores an only method as `forward`, whatever its name
        others["forward"] = next(iter(edge.values()))
    return Graphs(edge, others)


def _runners(record: ETRecord, method: str) -> _Runners:
    runners = defaultdict(list)
    for step in record.instructions(method) if method in record.methods else ():
        for node in step.nodes:
            runners[id(node)].append(step)
    return runners


def _add_program(program: exported.ExportedProgram, runners: _Runners, builder: FlowBuilder) -> None:
    for value in program.graph.inputs:
        if value.name in program.stored:
            builder.store(value.name, Value(program.stored[value.name], value.dtype, value.shape))
    _add_graph(builder, program.graph, runners, stored=program.stored, returned=program.outputs)


def _add_graph(
    builder: FlowBuilder,
    graph: exported.Graph,
    runners: _Runners,
    stored: Container[str | None],
    returned: list[exported.Value],
) -> None:
    for value in graph.inputs:
        if value.name not in stored:
            builder.add(Node("input", "input"), writes=_by_name([value]))
    for call in graph.nodes:
        node = Node(call.operator, name=call.name or "", module=call.module or "")
        _place(node, runners.get(id(call), []), builder)
        builder.add(node, [value.name for value in call.inputs], _by_name(call.outputs))
        for body in call.subgraphs:
            with builder.scope(body.name, node, None if node.delegate else call.delegate):
                _add_graph(builder, body, {} if call.delegate else runners, (), body.outputs)
    for value in graph.outputs:
        title = "output" if value in returned else "mutation"
        builder.add(Node(title, "output", results=list(_by_name([value]).values())), [value.name])


def _place(node: Node, steps: list[Instruction], builder: FlowBuilder) -> None:
    """The pieces of a decomposed operator share a debug handle, so several instructions may claim one node."""
    delegate = next((step.delegate for step in steps if step.delegate), None)
    outside = [step.index for step in steps if not step.delegate]
    if delegate:
        node.group = builder.partition(delegate, [step.index for step in steps if step.delegate])
    if outside:
        node.notes.append(f"or not delegated: {instructions(outside)}" if delegate else instructions(outside))


def _by_name(values: Iterable[exported.Value]) -> dict[str | None, Value]:
    return {value.name: Value(value.name or "", value.dtype, value.shape) for value in values}
