"""Multiply-accumulates of convolutions, matrix products and attention, as torch's flop counter counts them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from math import prod

from modelindex.formats.analysis.operators import argument, family, operand
from modelindex.formats.graph import Graph, Node, Value

_MOST = 1 << 63
_BRANCHES = {"If", "if", "higher_order.cond"}
_RUN_ONCE = re.compile(r"higher_order\.(wrap|executorch_call_delegate|invoke_subgraph|hints_wrapper)")
_HEAVY = re.compile(
    r"(?i)conv(?!ert)|mat_?mul|gemm|(?<!quantize)(?<!quantize_)(?<!bi)(?<!tri)(?<!upsample_)(?<!\bq)linear(?!_interp)"
    r"|attention|sdpa|transformer|lstm|gru|rnn|tensordot|[._]b?mm$|aten\.bilinear|fused_fc"
)
"""An operator that is named so, and has no formula here, makes the count unknown."""


class _UnknownError(Exception):
    pass


def count_macs(graph: Graph) -> tuple[int, int] | tuple[None, None]:
    """All of them, and those that delegates run."""
    heavy = heavy_operators(graph)
    is_opaque = graph.delegate_calls.keys() - graph.operators.keys()
    if is_opaque or (heavy and any(-1 in (value.sizes or ()) for value in graph.inputs)):
        return None, None
    if not heavy:
        return 0, 0
    try:
        counts = _count(graph.select(heavy))
    except (_UnknownError, ArithmeticError, LookupError):
        return None, None
    total = sum(counts.values())
    return (total, total - counts[None]) if total < _MOST else (None, None)


def is_heavy(operator: str) -> bool:
    return _formula(operator) is not None


def heavy_operators(graph: Graph) -> set[str]:
    return {name for calls in graph.operators.values() for name in calls if is_heavy(name)}


def _count(nodes: Iterable[Node]) -> dict[str | None, int]:
    """By delegate. Of two branches, the dearer one counts."""
    counts: dict[str | None, int] = defaultdict(int)
    for node in nodes:
        if formula := _formula(node.operator):
            counts[node.delegate] += formula(node)
        elif bodies := [_count(body.nodes) for body in node.subgraphs]:
            if family(node.operator) not in _BRANCHES and not _RUN_ONCE.match(node.operator) and any(bodies):
                raise _UnknownError  # how often a loop runs
            for delegate, count in max(bodies, key=lambda body: sum(body.values())).items():
                counts[delegate] += count
    return counts


@lru_cache(maxsize=4096)
def _formula(operator: str) -> Callable[[Node], int] | None:
    name = family(operator)
    return _FORMULAS.get(name) or (_unknown if _HEAVY.search(name) else None)


def _unknown(node: Node) -> int:
    raise _UnknownError


def _sizes(value: object) -> list[int]:
    sizes = value.sizes if isinstance(value, Value) else None
    if sizes is None or (sizes and min(sizes) < 0):
        raise _UnknownError
    return sizes


def _data(node: Node, position: int = 0) -> list[int]:
    return _sizes(operand(node, position, "input", "self", "query", "Input", "X"))


def _weight(node: Node, position: int = 1) -> list[int]:
    return _sizes(operand(node, position, "weight", "other", "Filter", "W", "Y"))


def _results(node: Node) -> int:
    return prod(_sizes(node.outputs[0]))


def _convolution(node: Node, position: int = 1) -> int:
    """The weight's first dimension is its output channels, or its input channels if it is transposed."""
    if argument(node, 6, "transposed") is True:
        return _transposed(node)
    return _results(node) * prod(_weight(node, position)[1:])


def _transposed(node: Node) -> int:
    return prod(_data(node)) * prod(_weight(node)[1:])


def _transposed_channels_last(node: Node, position: int = 0) -> int:
    return prod(_data(node, position)[:-1]) * prod(_weight(node))


def _product(node: Node, position: int = 0) -> int:
    """Of a left factor that is never transposed."""
    names = ("mat1", "batch1", "mat") if position else ("input", "self")
    return _results(node) * _sizes(operand(node, position, *names))[-1]


def _transposable_product(node: Node) -> int:
    left, right, result = _data(node), _weight(node), _sizes(node.outputs[0])
    return prod(result) * (left[-1] * left[-2] // result[-2] if min(len(left), len(right)) > 1 else left[-1])


def _attention(node: Node) -> int:
    query, key, value = _data(node), _sizes(operand(node, 1, "key")), _sizes(operand(node, 2, "value"))
    return prod(query[:-1]) * key[-2] * (query[-1] + value[-1])


def _einsum(node: Node) -> int:
    """Of two factors: each combination of the indexes is one product."""
    equation, factors = str(argument(node, 0, "equation")).replace(" ", ""), list(map(_sizes, node.inputs))
    left, arrow, result = equation.partition("->")
    terms = left.split(",")
    if len(factors) > 2 or len(terms) != len(factors) or "." in left:
        raise _UnknownError
    sizes = {
        index: size
        for term, shape in zip(terms, factors, strict=True)
        for index, size in zip(term, shape, strict=False)
    }
    is_summed = len(terms) == 2 and set(terms[0]) & set(terms[1]) - set(result if arrow else "")
    return prod(sizes.values()) if is_summed else 0


def _recurrent(node: Node, weights: Callable[[Node], list[Value]]) -> int:
    """Each step of each sequence meets each weight once."""
    return prod(_data(node)[:-1]) * sum(prod(shape) for shape in map(_sizes, weights(node)) if len(shape) > 1)


_FAMILIES: dict[str, Callable[[Node], int]] = {
    "aten.convolution aten._convolution aten.conv1d aten.conv2d aten.conv3d XNNConv2d Conv ConvInteger FusedConv"
    " CONV_2D conv2d conv3d depthwise_conv2d": _convolution,
    "QLinearConv": partial(_convolution, position=3),
    "XNNDepthwiseConv2d DEPTHWISE_CONV_2D": lambda node: _results(node) * prod(_weight(node)[1:3]),
    "aten.conv_transpose1d aten.conv_transpose2d aten.conv_transpose3d ConvTranspose conv2d_transpose conv3d_transpose"
    " depthwise_conv2d_transpose": _transposed,
    "XNNConvTranspose2d": _transposed_channels_last,
    "TRANSPOSE_CONV": partial(_transposed_channels_last, position=2),
    "aten.linear aten.mm aten.bmm aten.matmul aten.mv aten.dot aten._int_mm aten._scaled_mm aten._weight_int8pack_mm"
    " quantized_decomposed.mixed_linear quantized_decomposed.mixed_mm MatMul MatMulInteger QLinearMatMul MatMulNBits"
    " DynamicQuantizeMatMul MatMulIntegerToFloat": _product,
    "aten.addmm aten.baddbmm aten.addmv": partial(_product, position=1),
    "XNNFullyConnected FULLY_CONNECTED": lambda node: _results(node) * _weight(node)[-1],
    "mul fc": lambda node: _results(node) * _weight(node)[0],
    "Gemm FusedGemm FusedMatMul XNNBatchMatrixMultiply BATCH_MATMUL matmul matmul_v2 bmm": _transposable_product,
    "aten.scaled_dot_product_attention aten._scaled_dot_product_flash_attention_for_cpu"
    " XNNScaledDotProductAttention": _attention,
    "aten.einsum Einsum": _einsum,
    "aten.lstm aten.gru aten.rnn_tanh aten.rnn_relu": partial(
        _recurrent, weights=lambda node: argument(node, 2, "params") or [None]
    ),
    "LSTM GRU RNN": partial(_recurrent, weights=lambda node: [operand(node, 1), operand(node, 2)]),
}
_FORMULAS = {name: formula for names, formula in _FAMILIES.items() for name in names.split()}
