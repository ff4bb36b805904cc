"""Shape inference for ONNX, whose files often declare the shapes of their ports alone.

It covers the operators of common networks, and the small integer tensors that exporters compute shapes with. What
follows from any other operator stays unknown.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import zip_longest
from math import ceil, prod
from typing import Any, cast

from modelindex.formats.analysis.operators import argument, family
from modelindex.formats.graph import Node, Value

Shape = list[int]
_MOST_DIMENSIONS = 16
_MOST_SIZE = 1 << 63


def infer_shapes(nodes: Iterable[Node]) -> None:
    """Give their results the shapes that follow from static inputs."""
    known: dict[Value, list[Any]] = {}
    for node in nodes:
        name, call = family(node.operator), _Call(node, known)
        # An unknown shape or number is None, and fails as one.
        with suppress(TypeError, ValueError, LookupError, ArithmeticError):
            if name in _SHAPES and not all(map(_static, node.outputs)):
                for value, shape in zip(node.outputs, _SHAPES[name](call), strict=False):
                    if len(shape) <= _MOST_DIMENSIONS and all(0 <= size < _MOST_SIZE for size in shape):
                        value.shape = list(map(int, shape))
            if name in _ELEMENTS and len(sizes := call.sizes(node.outputs[0])) < 2 and prod(sizes) <= _MOST_DIMENSIONS:
                elements = list(_ELEMENTS[name](call))
                if all(abs(element) < _MOST_SIZE for element in elements):
                    known[node.outputs[0]] = elements


def _static(value: Value) -> bool:
    shape: Any = value.shape
    return shape is not None and str not in map(type, shape) and not (shape and min(shape) < 0)


class _Call:
    def __init__(self, node: Node, known: dict[Value, list[Any]]) -> None:
        self.node, self._known = node, known

    def sizes(self, value: Any) -> Shape:
        if not (isinstance(value, Value) and _static(value)):
            raise ValueError
        return list(cast(Shape, value.shape))

    def shape(self, position: int = 0) -> Shape:
        return self.sizes(argument(self.node, position))

    def option(self, name: str, default: Any = None) -> Any:
        value = argument(self.node, None, name)
        return default if value is None else value

    def axis(self, default: int = 0) -> int:
        return int(self.option("axis", default) % len(self.shape()))

    def numbers(self, position: int, name: str = "") -> Any:
        """An input's elements, or the attribute that older opsets have in its place. None if it is left out."""
        value = argument(self.node, position, *filter(None, [name]))
        if not isinstance(value, Value):
            return value
        return [] if value.shape == [0] else value.literal or self._known[value]


def _broadcast(shapes: Iterable[Shape]) -> Shape:
    columns = zip_longest(*map(reversed, shapes), fillvalue=1)
    return [max(sizes) if min(sizes) else 0 for sizes in columns][::-1]


def _windows(call: _Call, channels: int, kernel: Shape, transposed: bool = False) -> list[Shape]:
    (batch, _, *sizes), rank = call.shape(), len(kernel)
    pads, mode = call.option("pads", [0] * 2 * rank), call.option("auto_pad", "")
    strides, dilations = call.option("strides", [1] * rank), call.option("dilations", [1] * rank)
    result = []
    for axis, size in enumerate(sizes):
        stride, reach = strides[axis], dilations[axis] * (kernel[axis] - 1) + 1 - pads[axis] - pads[axis + rank]
        if "SAME" in mode:
            result.append(size * stride if transposed else ceil(size / stride))
        elif transposed:
            result.append(stride * (size - 1) + reach + call.option("output_padding", [0] * rank)[axis])
        else:
            result.append((size - reach + (stride - 1) * call.option("ceil_mode", 0)) // stride + 1)
    return [[batch, channels, *call.option("output_shape", result)]]


def _convolution(call: _Call, weight: int = 1) -> list[Shape]:
    return _windows(call, call.shape(weight)[0], call.shape(weight)[2:])


def _matmul(left: Shape, right: Shape) -> list[Shape]:
    return [_broadcast([left[:-2], right[:-2]]) + left[-2:-1] + right[1:][-1:]]


def _reshape(call: _Call) -> list[Shape]:
    shape, copies = call.shape(), not call.option("allowzero")
    sizes = [shape[axis] if copies and not size else size for axis, size in enumerate(call.numbers(1, "shape"))]
    return [[prod(shape) // -prod(sizes) if size == -1 else size for size in sizes]]


def _without(call: _Call, axes: Iterable[int], kept: Sequence[int] = ()) -> list[Shape]:
    shape = call.shape()
    axes = {axis % len(shape) for axis in axes}
    return [[each for axis, size in enumerate(shape) for each in (kept if axis in axes else [size])]]


def _reduce(call: _Call, axes: Any) -> list[Shape]:
    return _without(call, axes or range(len(call.shape())), [1] * call.option("keepdims", 1))


def _unsqueeze(call: _Call) -> list[Shape]:
    shape, axes = call.shape(), call.numbers(1, "axes")
    for axis in sorted(axis % (len(shape) + len(axes)) for axis in axes):
        shape.insert(axis, 1)
    return [shape]


def _along(call: _Call, *sizes: int) -> Shape:
    shape, axis = call.shape(), call.axis()
    return [*shape[:axis], *sizes, *shape[axis + 1 :]]


def _split(call: _Call) -> list[Shape]:
    total, count = call.shape()[call.axis()], len(call.node.outputs)
    each = ceil(total / count)
    return [
        _along(call, size) for size in call.numbers(1, "split") or [each] * (count - 1) + [total - each * (count - 1)]
    ]


def _slices(call: _Call) -> dict[int, slice]:
    starts, ends = call.numbers(1, "starts"), call.numbers(2, "ends")
    axes, steps = call.numbers(3, "axes") or range(len(starts)), call.numbers(4) or [1] * len(starts)
    return {axis % len(call.shape()): slice(*bounds) for axis, *bounds in zip(axes, starts, ends, steps, strict=True)}


def _slice(call: _Call) -> list[Shape]:
    slices = _slices(call)
    return [[len(range(size)[slices.get(axis, slice(None))]) for axis, size in enumerate(call.shape())]]


def _pad(call: _Call) -> list[Shape]:
    shape, pads = call.shape(), call.numbers(1, "pads")
    for place, axis in enumerate(call.numbers(3) or range(len(shape))):
        shape[axis] += pads[place] + pads[place + len(pads) // 2]
    return [shape]


def _resize(call: _Call) -> list[Shape]:
    shape, sizes = call.shape(), call.numbers(3)
    scales = None if sizes else call.numbers(2) or call.numbers(1, "scales")
    for place, axis in enumerate(call.option("axes", range(len(shape)))):
        shape[axis] = sizes[place] if scales is None else int(shape[axis] * scales[place])
    return [shape]


def _depth_to_space(call: _Call) -> list[Shape]:
    (batch, channels, *sizes), block = call.shape(), call.option("blocksize")
    return [[batch, channels // block**2, *(size * block for size in sizes)]]


def _recurrent(call: _Call) -> list[Shape]:
    (steps, batch, _), (directions, _, hidden) = call.shape(), call.shape(2)
    return [] if call.option("layout") else [[steps, directions, batch, hidden], *[[directions, batch, hidden]] * 2]


def _elementwise(function: Callable[..., Any]) -> Callable[[_Call], Iterable[Any]]:
    def apply(call: _Call) -> Iterable[Any]:
        inputs = [call.numbers(position) for position in range(len(call.node.inputs))]
        return map(function, *(each * (max(map(len, inputs)) // len(each)) for each in inputs))

    return apply


def _constant(call: _Call) -> Any:
    """One that holds a tensor has its shape and elements already."""
    return call.node.arguments[0][1]


def _table(families: dict[str, Callable[[_Call], Any]]) -> dict[str, Callable[[_Call], Any]]:
    return {name: rule for names, rule in families.items() for name in names.split()}


_SHAPES = _table({
    """Abs BatchNormalization BiasGelu Cast CastLike Ceil Celu Clip Cos CumSum DequantizeLinear Dropout
    DynamicQuantizeLinear Elu Erf Exp FastGelu Floor Gelu GroupNormalization HardSigmoid HardSwish Identity
    InstanceNormalization IsInf IsNaN LRN LayerNormalization LeakyRelu Log LogSoftmax LpNormalization Mish Neg Not PRelu
    QLinearLeakyRelu QLinearSigmoid QuantizeLinear RMSNormalization Reciprocal Relu RotaryEmbedding Round
    ScatterElements ScatterND Selu Sigmoid Sign Sin SkipLayerNormalization Softmax Softplus Softsign Sqrt Tanh Trilu""":
        lambda call: [call.shape()],
    """Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mod Mul Or Pow QLinearAdd QLinearMul Sub
    Sum Where Xor""": lambda call: [_broadcast(map(call.sizes, call.node.inputs))],
    "Conv ConvInteger FusedConv": _convolution,
    "QLinearConv": lambda call: _convolution(call, 3),
    "ConvTranspose": lambda call: _windows(call, call.shape(1)[1] * call.option("group", 1), call.shape(1)[2:], True),
    "AveragePool LpPool MaxPool": lambda call: _windows(call, call.shape()[1], call.option("kernel_shape")),
    "GlobalAveragePool GlobalMaxPool QLinearGlobalAveragePool":
        lambda call: _without(call, range(2, len(call.shape())), [1]),
    "Gemm": lambda call: [[call.shape()[call.option("transA", 0)], call.shape(1)[1 - call.option("transB", 0)]]],
    "MatMul MatMulInteger DynamicQuantizeMatMul": lambda call: _matmul(call.shape(), call.shape(1)),
    "QLinearMatMul": lambda call: _matmul(call.shape(), call.shape(3)),
    "MatMulNBits": lambda call: [[*call.shape()[:-1], call.option("N")]],
    "Flatten": lambda call: [[rows := prod(call.shape()[:call.option("axis", 1)]), prod(call.shape()) // rows]],
    "Reshape": _reshape,
    "Transpose": lambda call: [[call.shape()[axis] for axis in call.option("perm", range(len(call.shape()))[::-1])]],
    "Squeeze": lambda call: _without(
        call, call.numbers(1, "axes") or [axis for axis, size in enumerate(call.shape()) if size == 1]
    ),
    "Unsqueeze": _unsqueeze,
    "ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum": lambda call: _reduce(call, call.numbers(1, "axes")),
    "ArgMax ArgMin": lambda call: _reduce(call, [call.axis()]),
    "Concat": lambda call: [_along(call, sum(call.sizes(value)[call.axis()] for value in call.node.inputs))],
    "Split": _split,
    "Slice": _slice,
    "Gather": lambda call: [_along(call, *call.shape(1))],
    "GatherElements": lambda call: [call.shape(1)],
    "Expand": lambda call: [_broadcast([call.shape(), call.numbers(1)])],
    "Tile": lambda call: [list(map(operator.mul, call.shape(), call.numbers(1)))],
    "Pad": _pad,
    "Resize Upsample": _resize,
    "DepthToSpace": _depth_to_space,
    "LSTM GRU RNN": _recurrent,
    "Shape": lambda call: [[len(call.shape()[call.option("start"):call.option("end")])]],
    "Constant": lambda call: [[len(value)] if isinstance(value := _constant(call), list) else []],
    "ConstantOfShape": lambda call: [call.numbers(0)],
    "Range": lambda call: [[ceil((call.numbers(1)[0] - call.numbers(0)[0]) / call.numbers(2)[0])]],
})  # fmt: skip
_ELEMENTS = _table({
    "Shape": lambda call: call.shape()[call.option("start"):call.option("end")],
    "Constant": lambda call: value if isinstance(value := _constant(call), list) else [value],
    "ConstantOfShape": lambda call: call.option("value") * prod(call.numbers(0)),
    "Identity Reshape Squeeze Unsqueeze": lambda call: call.numbers(0),
    "Cast": lambda call: map(float if call.option("to") in (1, 10, 11) else int, call.numbers(0)),
    "Concat": lambda call: [each for position in range(len(call.node.inputs)) for each in call.numbers(position)],
    "Gather": lambda call: [call.numbers(0)[index] for index in call.numbers(1)],
    "Slice": lambda call: call.numbers(0)[_slices(call)[0]],
    "Add": _elementwise(operator.add),
    "Sub": _elementwise(operator.sub),
    "Mul": _elementwise(operator.mul),
    "Div": _elementwise(lambda a, b: int(a / b) if isinstance(a, int) else a / b),
    "Mod": _elementwise(operator.mod),
    "Floor": _elementwise(lambda a: a // 1),
    "Equal": _elementwise(operator.eq),
    "Where": _elementwise(lambda condition, a, b: a if condition else b),
})  # fmt: skip
