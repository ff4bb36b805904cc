"""A method of a .pte as a graph, down to the operators inside XNNPACK blobs.

`%7` is the method's value 7, and `%2.7` is value 7 inside the blob of instruction 2.
"""

from collections import defaultdict
from collections.abc import Container, Iterator
from functools import partial

from modelindex.formats.executorch.program import Backend, Method, Program, tensor_layout
from modelindex.formats.executorch.xnnpack import Blob, layout_of
from modelindex.formats.graph import Body, Graph, Node, Value, values_in
from modelindex.formats.wire.flatbuffer import Table, pick

_BOOL, _TENSOR, _STRING = 3, 5, 6
_NUMBERS, _NUMBER_LISTS = {2: "q", 4: "d"}, {8: "d", 9: "?"}
_INDEX_LISTS = {7: "q", 10: "i", 11: "i"}  # lists of integers, of tensors and of optional tensors hold indexes
_XNN_NO_ID = 0xFFFFFFFF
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


def graph_of(program: Program, method: Method, kind: str) -> Graph:
    operators: dict[str | None, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    calls: dict[str, int] = defaultdict(int)
    for _, kernel, backend in method.instructions:
        if kernel is not None:
            operators[None][kernel] += 1
        elif backend:
            calls[backend.name] += 1
            for operator in backend.blob.operators if backend.blob else ():
                operators[backend.name][operator] += 1
    reader = _Reader(program, method)
    inputs, outputs = (list(map(reader.value, method.plan.numbers(slot, "i"))) for slot in (3, 4))
    body, count = partial(reader.body, inputs), len(method.instructions)
    return Graph(method.name, inputs, outputs, body, kind, operators, calls, count, reader.calls)


class _Reader:
    def __init__(self, program: Program, method: Method) -> None:
        self._program, self._method = program, method
        self._values: dict[int, Value] = {}
        self._delegated_weights: list[Value] = []

    def value(self, index: int) -> Value:
        if index not in self._values:
            tag, table = self._item(index)
            value = self._values[index] = Value(id=f"%{index}", kind="tensor" if tag == _TENSOR else "other")
            if tag == _TENSOR:
                value.dtype, value.shape = tensor_layout(table)
        return self._values[index]

    def body(self, inputs: list[Value]) -> Body:
        weights, nodes = [], []
        for index, stored in self._program.stored[self._method].items():
            weights.append(value := self.value(index))
            value.name, value.stored = stored.name or "", stored.key
        filled = {*inputs, *weights}
        for number, (step, table) in enumerate(zip(self._method.instructions, self._method.operands, strict=True)):
            found = []
            if step.kernel is not None:
                found = [self._kernel_call(step.kernel, table.numbers(1, "i"))]
            elif step.backend:
                found = self._delegate_call(number, step.backend, table.numbers(1, "i"), filled)
            elif step.kind == "move":
                source, target = table.number(0, "i"), table.number(1, "i")
                found = [Node("move", [("", self._argument(source))], [self.value(target)], kind="move")]
            elif step.kind == "jump_false":
                found = [
                    Node(
                        f"jump_false to instruction {table.number(1, 'i')}",
                        [("", self.value(table.number(0, "i")))],
                        [],
                    )
                ]
            for node in found:
                node.delegate, node.instructions = step.backend.name if step.backend else None, (number,)
                filled.update(node.outputs)
            nodes += found
        return Body(nodes, weights + self._delegated_weights)

    def calls(self, operators: Container[str]) -> Iterator[Node]:
        for number, (step, table) in enumerate(zip(self._method.instructions, self._method.operands, strict=True)):
            if step.kernel and step.kernel in operators:
                yield self._kernel_call(step.kernel, table.numbers(1, "i"))
            elif step.backend and step.backend.blob:
                for node in self._xnnpack_nodes(number, step.backend.blob, table.numbers(1, "i"), operators):
                    node.delegate = step.backend.name
                    yield node

    def _item(self, index: int) -> tuple[int, Table]:
        item = self._method.plan.item(2, index)
        return item.number(0, "B"), item.required_table(1)

    def _argument(self, index: int, nested: bool = False) -> object:
        """A number is a literal unless it is a port, or an earlier instruction wrote it."""
        tag, table = self._item(index)
        if tag in _INDEX_LISTS and not nested:
            return [self._argument(item, True) if item >= 0 else None for item in table.numbers(0, _INDEX_LISTS[tag])]
        if tag == _TENSOR or index in self._values:
            return self.value(index)
        if tag in _NUMBERS:
            return table.number(0, _NUMBERS[tag])
        if tag in _NUMBER_LISTS:
            return table.numbers(0, _NUMBER_LISTS[tag])
        return bool(table.number(0, "?")) if tag == _BOOL else table.string(0) if tag == _STRING else None

    def _kernel_call(self, kernel: str, indexes: list[int]) -> Node:
        """The last index is what it returns. Before it come the same tensors as `out` arguments."""
        arguments = list(map(self._argument, indexes[:-1]))
        outputs = [v for last in indexes[-1:] for v in list(values_in([self._argument(last)])) or [self.value(last)]]
        while len(arguments) > 1 and (arguments[-1] in outputs or arguments[-1] == outputs):
            arguments.pop()
        return Node(kernel, [("", argument) for argument in arguments], outputs)

    def _delegate_call(self, number: int, backend: Backend, indexes: list[int], filled: set[Value]) -> list[Node]:
        if backend.blob and all(operator in _XNN_SLOTS for operator in backend.blob.operators):
            return list(self._xnnpack_nodes(number, backend.blob, indexes))
        arguments = list(map(self.value, indexes))
        # Outputs follow inputs with no mark between them, so they are the last arguments that hold nothing yet.
        first = max((place + 1 for place, value in enumerate(arguments) if value in filled), default=0)
        return [Node("delegate call", [("", value) for value in arguments[:first]], arguments[first:])]

    def _xnnpack_nodes(
        self, number: int, blob: Blob, arguments: list[int], wanted: Container[str] = _XNN_SLOTS
    ) -> Iterator[Node]:
        values: dict[int, Value] = {}

        def value(own_id: int) -> Value | None:
            if own_id not in values and (tensor := blob.tensors.get(own_id)):
                values[own_id] = self._xnnpack_value(f"%{number}.{own_id}", tensor, blob, arguments)
            return values.get(own_id)

        for operator, item in zip(blob.operators, blob.nodes, strict=True):
            if operator in wanted:
                node = item.required_table(1)
                reads, writes = ([value(node.number(slot, "I")) for slot in slots] for slots in _XNN_SLOTS[operator])
                yield Node(operator, [("", each) for each in reads], list(filter(None, writes)))

    def _xnnpack_value(self, id: str, tensor: Table, blob: Blob, arguments: list[int]) -> Value:
        external_id, constant = tensor.number(4, "I"), tensor.number(3, "I")
        if external_id != _XNN_NO_ID and not constant:
            return self.value(pick(arguments, external_id, "delegate argument"))
        value = Value("", *layout_of(tensor), id=id)
        if constant:
            data = pick(blob.constants, constant - 1, "XNNPACK constant")
            value.stored = data if isinstance(data, str) else data.storage
            self._delegated_weights.append(value)
        return value
