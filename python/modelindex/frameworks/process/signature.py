"""What a method takes, and which of its values can be shown."""

from msgspec import Struct

from modelindex.formats.graph import Graph, Value

Place = str | tuple[int, int]
"""How the child finds a value: by its name, or by the indexes of its node and result."""


class Variable(Struct):
    """A dynamic dimension is -1. TorchScript declares neither dtype nor shape."""

    name: str
    operator: str | None = None
    dtype: str | None = None
    shape: list[int] | None = None
    output: bool = False
    lod_level: int = 0


class Signature(Struct):
    method: str
    inputs: list[Variable]
    variables: list[Variable] = []
    """In the order in which they are computed."""
    unlisted: list[Variable] = []
    """Weights and by-products. Only an exact name picks one."""
    outputs: list[str] = []
    places: dict[str, Place] = {}
    """These two only where the signature comes from the file's graph."""


def signature_of(graph: Graph, by_position: bool) -> Signature:
    """For a framework whose loaded program has lost the file's names."""
    inputs = [_variable(value.name, "input", value) for value in (*graph.inputs, *graph.body.implicit_inputs)]
    signature = Signature(graph.name, inputs, outputs=[value.name for value in graph.outputs])
    places, read = signature.places, {*graph.users, *graph.outputs}
    places.update({variable.name: variable.name for variable in inputs})
    listed: dict[str, Variable] = {}
    for index, node in enumerate(graph.nodes):
        for position, value in enumerate(node.outputs):
            if value.kind != "tensor" or (node.kind == "input" and not by_position):
                continue
            names, is_output = list(filter(None, (value.name, value.id))), value in graph.outputs
            place: Place = (index, position) if by_position else value.name
            if node.kind == "output" and node.inputs:
                place = places.get(node.inputs[0].name, place)
            places.update(dict.fromkeys(names, place))
            is_by_product = value not in read and not read.isdisjoint(node.outputs)
            if node.kind == "input" or (value.stored and not is_output) or is_by_product:
                signature.unlisted += [_variable(name, node.operator, value) for name in names]
            else:
                listed.pop(value.name, None)  # a variable that is written again shows its last value
                listed[value.name] = _variable(value.name, node.operator, value, is_output)
    signature.variables = list(listed.values())
    for value in graph.body.weights:
        if value.name not in places:
            places[value.name] = value.name
            signature.unlisted.append(_variable(value.name, "parameter", value))
    return signature


def _variable(name: str, operator: str, value: Value, output: bool = False) -> Variable:
    return Variable(name, operator, value.dtype, value.sizes, output, getattr(value, "lod_level", 0))
