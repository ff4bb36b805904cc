"""A Paddle program's values by name, from its file: the loaded program has lost PIR's ids."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from modelindex.formats.paddle import ir
from modelindex.formats.paddle.facts import GRAPH
from modelindex.frameworks.process.signature import Signature, Variable

Place = str | tuple[int, int]
"""How the child finds a value: by name, or in PIR by the indexes of its operator and result."""

_PIR_INPUTS = ("pd_op.data", "pd_op.feed")
_NEVER_FILLED = "XShape"


@dataclass
class PaddleGraph:
    signature: Signature
    places: dict[str, Place] = field(default_factory=dict)
    outputs: list[str] = field(default_factory=list)


def read_graph(program: ir.Program, pir: bool) -> PaddleGraph:
    main = program.blocks[0]
    read = {name for block in program.blocks for op in block.operations for name in _flat(op.inputs)}
    read |= {name for op in main.operations if op.type == "pd_op.fetch" for name in _flat(op.outputs)}
    outputs = [variable.name for variable in program.fetches]
    inputs = program.feeds or ([] if pir else _never_written(program, read))
    graph = PaddleGraph(Signature(GRAPH, [_variable(each.name, "input", each) for each in inputs]), outputs=outputs)
    graph.places.update({variable.name: variable.name for variable in inputs})
    listed: dict[str, Variable] = {}
    for index, op in enumerate(main.operations):
        is_used = not read.isdisjoint(_flat(op.outputs))
        for position, (slot, name) in enumerate((slot, name) for slot, names in op.outputs.items() for name in names):
            declared = main.variables.get(name)
            if declared is None or declared.kind != "tensor" or slot == _NEVER_FILLED or op.type == "feed":
                continue
            label = str(op.attributes.get("parameter_name") or op.attributes.get("name") or name)
            label = label if op.type in (*_PIR_INPUTS, "pd_op.fetch", "builtin.parameter") else name
            place: Place = (index, position) if pir else name
            if op.type == "pd_op.fetch":
                place = graph.places.get(next(_flat(op.inputs)), place)
            graph.places[name] = graph.places[label] = place
            if (
                op.type in _PIR_INPUTS
                or (declared.persistable and label not in outputs)
                or (is_used and name not in read)
            ):
                graph.signature.unlisted += [_variable(each, op.type, declared) for each in {name, label}]
            else:
                listed.pop(label, None)  # a variable that is written again shows its last value
                listed[label] = _variable(label, op.type, declared, output=label in outputs)
    graph.signature.variables = list(listed.values())
    for name, declared in program.parameters.items():
        if not pir and name not in graph.places:
            graph.places[name] = name
            graph.signature.unlisted.append(_variable(name, "parameter", declared))
    return graph


def _never_written(program: ir.Program, read: set[str]) -> list[ir.Variable]:
    """A training program has no feed operators."""
    unfilled = read - {name for block in program.blocks for op in block.operations for name in _flat(op.outputs)}
    declared = program.blocks[0].variables.values()
    return [each for each in declared if each.name in unfilled and each.kind == "tensor" and not each.persistable]


def _flat(slots: dict[str, list[str]]) -> Iterator[str]:
    return (name for names in slots.values() for name in names)


def _variable(name: str, operator: str, declared: ir.Variable, output: bool = False) -> Variable:
    return Variable(name, operator, declared.dtype, declared.shape, output, declared.lod_level)
