"""Which values each instruction of a .pte reads and writes, down to the operators inside XNNPACK blobs."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from modelindex.formats.executorch.program import Backend, Method, tensor_layout
from modelindex.formats.executorch.xnnpack import Blob, tensor_of
from modelindex.formats.wire.flatbuffer import pick

_TENSOR = 5
_LIST_ITEMS = {7: "q", 10: "i", 11: "i"}  # lists of integers, of tensors and of optional tensors hold indexes
_XNN_NO_ID = 0xFFFFFFFF
_XNN_DTYPES = "float32 float16 qint8 quint8 qint32 qcint8 qcint32 qcint4 qdint8 qbint4 qpint8 int32 pfp32 bfloat16"
# The slots of an XNNPACK node that hold the ids of its inputs and of its outputs, by the node's kind.
_XNN_SLOTS = {
    f"XNN{kind}": slots
    for kinds, slots in {
        "Softmax Sigmoid Clamp Floor Convert GlobalAvgPooling2d SquareRoot Ceiling Hardswish Negate Square Abs"
        " ReciprocalSquareRoot Log Gelu Tanh Exp Sin Copy Cos": ([0], [1]),
        "Add Div Minimum Multiply Subtract Maximum PReLU BatchMatrixMultiply": ([0, 1], [2]),
        "ELU LeakyReLU": ([1], [2]),
        "StaticTranspose StaticResizeBilinear2D StaticReshape": ([2], [3]),
        "StaticConstantPad StaticSlice": ([3], [4]),
        "FullyConnected": ([0, 1, 2], [3]),
        "Conv2d DepthwiseConv2d ConvTranspose2d": ([15, 16, 17], [18]),
        "AvgPooling2d MaxPooling2d": ([10], [11]),
        "ArgMaxPooling2d": ([6], [7, 8]),
        "ScaledDotProductAttention": ([0, 1, 2, 3, 4], [5]),
        "Concatenate2": ([1, 2], [5]),
        "Concatenate3": ([1, 2, 3], [5]),
        "Concatenate4": ([1, 2, 3, 4], [5]),
        "Concatenate5": ([1, 2, 3, 4, 7], [5]),
    }.items()
    for kind in kinds.split()
}


class Value(NamedTuple):
    name: str | None = None
    dtype: str | None = None
    shape: list[int] | None = None
    stored: bool = False


class Step(NamedTuple):
    instruction: int
    operator: str
    reads: list[str]
    writes: list[str]
    delegate: str | None = None


@dataclass
class Dataflow:
    """A value's key is `%7` for the method's value 7, and `%2.7` for value 7 inside the blob of instruction 2."""

    inputs: list[str]
    outputs: list[str]
    values: dict[str, Value] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)


def read_dataflow(method: Method) -> Dataflow:
    plan = method.plan
    flow = Dataflow(_keys(plan.numbers(3, "i")), _keys(plan.numbers(4, "i")))
    items: dict[str, list[str]] = {}
    for index, (tag, table) in enumerate(plan.unions(2)):
        if tag == _TENSOR:
            extra = table.table(9)
            stored = bool(table.number(5, "I") or (extra and extra.number(2, "b")))
            flow.values[f"%{index}"] = Value(extra.string(1) if extra else None, *tensor_layout(table), stored)
        elif tag in _LIST_ITEMS:
            items[f"%{index}"] = _keys(table.numbers(0, _LIST_ITEMS[tag]))

    def unpacked(keys: list[str]) -> list[str]:
        return [item for key in keys for item in items.get(key, [key])]

    filled = {*flow.inputs, *(key for key, value in flow.values.items() if value.stored)}
    tables = (table for chain in plan.tables(5) for _, table in chain.unions(2))
    for number, (instruction, table) in enumerate(zip(method.instructions, tables, strict=True)):
        found = []
        if instruction.kernel is not None:  # the last argument is what it returns
            arguments = _keys(table.numbers(1, "i"))
            found = [Step(number, instruction.kernel, unpacked(arguments[:-1]), unpacked(arguments[-1:]))]
        elif instruction.backend:
            found = _delegated(number, instruction.backend, _keys(table.numbers(1, "i")), filled, flow.values)
        elif instruction.kind == "move":
            found = [Step(number, "move", _keys([table.number(0, "i")]), _keys([table.number(1, "i")]))]
        elif instruction.kind == "jump_false":
            title = f"jump_false to instruction {table.number(1, 'i')}"
            found = [Step(number, title, _keys([table.number(0, "i")]), [])]
        flow.steps += found
        filled.update(key for step in found for key in step.writes)
    return flow


def _keys(indexes: list[int]) -> list[str]:
    return [f"%{index}" for index in indexes]


def _delegated(
    number: int, backend: Backend, arguments: list[str], filled: set[str], values: dict[str, Value]
) -> list[Step]:
    if backend.blob and all(operator in _XNN_SLOTS for operator in backend.blob.operators):
        return [Step(number, *call, backend.name) for call in _xnnpack_calls(number, backend.blob, arguments, values)]
    # Outputs follow inputs with no mark between them, so they are the last arguments that hold nothing yet.
    first = max((place + 1 for place, key in enumerate(arguments) if key in filled), default=0)
    return [Step(number, "delegate call", arguments[:first], arguments[first:], backend.name)]


def _xnnpack_calls(
    number: int, blob: Blob, arguments: list[str], values: dict[str, Value]
) -> Iterator[tuple[str, list[str], list[str]]]:
    dtypes, keys = dict(enumerate(_XNN_DTYPES.split(), start=1)), {}
    for tensor in map(tensor_of, blob.graph.tables(2)):
        own_id, external_id, stored = tensor.number(6, "I"), tensor.number(4, "I"), bool(tensor.number(3, "I"))
        if external_id == _XNN_NO_ID or stored:
            keys[own_id] = key = f"%{number}.{own_id}"
            values[key] = Value(None, dtypes.get(tensor.number(0, "h")), tensor.numbers(2, "I"), stored)
        else:
            keys[own_id] = pick(arguments, external_id, "delegate argument")
    for operator, (_, node) in zip(blob.operators, blob.graph.unions(1), strict=True):
        reads, writes = ([node.number(slot, "I") for slot in slots] for slots in _XNN_SLOTS[operator])
        yield operator, [keys[key] for key in reads if key in keys], [keys[key] for key in writes if key in keys]
