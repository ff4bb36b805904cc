"""Calls that belong to training, or that an export should have removed. `torch/waste.rs` finds them in TorchScript."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import TypeVar

from modelindex.formats.analysis.operators import argument, family, operand
from modelindex.formats.graph import Graph, Node, Value, walk
from modelindex.schema import Waste

T = TypeVar("T")
_FAKE_QUANTIZATION = re.compile(
    r"aten\._?(fused_moving_avg_obs_|fake_quantize_)|quantized_decomposed\.fake_quant|FAKE_QUANT"
    r"|fake_(channel_wise_)?quantize_dequantize"
)
_CONVERTED = re.compile(r"fake_(channel_wise_)?dequantize|dequantize_linear")
"""Paddle's converter leaves some fake quantization in a finished model, for the predictor to take its scales from."""
_CONVOLUTION = re.compile(
    r"aten\.(_?convolution|conv[123]d)|prepacked\.conv2d_clamp_run|XNN(Depthwise)?Conv2d|(depthwise_)?conv2d$"
)
_BATCH_NORM = re.compile(r"(aten\._?(native_)?)?batch_norm")


def may_be_wasteful(graph: Graph) -> bool:
    """Most graphs have none of the operators that are looked at here."""
    return any(any(map(_is_suspect, calls)) for calls in graph.operators.values())


@lru_cache(maxsize=4096)
def _is_suspect(operator: str) -> bool:
    return family(operator) in _IN_TRAINING or _is(_FAKE_QUANTIZATION, operator) or _is(_BATCH_NORM, operator)


def training_calls(graph: Graph) -> Iterator[Waste]:
    nodes = _sure_to_run(graph.select({name for name in _names(graph) if family(name) in _IN_TRAINING}))
    found = (node for node in nodes if (test := _IN_TRAINING.get(family(node.operator))) and test(node))
    return tally("training-mode", graph, found)


def fake_quantization(graph: Graph) -> Iterator[Waste]:
    names = _names(graph, _FAKE_QUANTIZATION)
    if names and not _names(graph, _CONVERTED):
        found = (node for node in walk(graph.select(names)) if node.operator in names)
        yield from tally("fake-quantization", graph, found)


def unfolded_batch_norms(graph: Graph) -> Iterator[Waste]:
    """Those that alone read a convolution's result. A delegate turns that back to channels-first on the way."""
    norms, convolutions = _names(graph, _BATCH_NORM), _names(graph, _CONVOLUTION)
    if not (norms and convolutions):
        return
    results: set[Value] = set()
    found = []
    for node in graph.walk():
        data = operand(node, 0, "input", "X")
        follows = isinstance(data, Value) and data in results and len(graph.users[data]) == 1
        if node.operator in convolutions or (follows and node.operator == "XNNStaticTranspose"):
            results.update(value for value in node.outputs if value not in graph.outputs)
        elif follows and node.operator in norms and not _is_instance_norm(node):
            found.append(node)
    yield from tally("unfolded-batch-norm", graph, found)


def between_delegates(steps: Sequence[T], delegates: Sequence[object]) -> list[T]:
    """The steps that have no delegate, and break the graph into several calls of one."""
    places = [place for place, delegate in enumerate(delegates) if delegate]
    return [steps[place] for place in range(places[0], places[-1]) if not delegates[place]] if places else []


def tally(kind: str, graph: Graph, nodes: Iterable[Node]) -> Iterator[Waste]:
    """A row for each operator and line."""
    traces = Counter((node.operator, node.stack_trace, node.module) for node in nodes)
    counts: Counter[tuple[str, str | None]] = Counter()
    for (operator, trace, module), count in traces.items():
        frame = Node(operator, [], [], stack_trace=trace).source if trace else None
        counts[operator, f"{frame.file}:{frame.line}" if frame else module or None] += count
    for (operator, source), count in counts.items():
        yield Waste(kind, graph.name, operator, count, source=source)  # type: ignore[arg-type]


def _names(graph: Graph, pattern: re.Pattern[str] | None = None) -> set[str]:
    return {name for calls in graph.operators.values() for name in calls if not pattern or _is(pattern, name)}


@lru_cache(maxsize=16384)
def _is(pattern: re.Pattern[str], operator: str) -> bool:
    return bool(pattern.match(family(operator)))


def _sure_to_run(nodes: Iterable[Node]) -> Iterator[Node]:
    """Scripted code has a branch for each mode, and a model may choose dropout by an argument."""
    for node in nodes:
        yield node
        bodies = node.subgraphs
        if node.operator == "prim::If":
            condition = argument(node, 0)
            bodies = [bodies[not condition]] if isinstance(condition, bool) else []
        for body in bodies:
            yield from _sure_to_run(body.nodes)


def _scalar(value: object) -> object:
    """ONNX passes its numbers as tensors."""
    return next(iter(value.literal or ()), value) if isinstance(value, Value) else value


def _drops(node: Node, share: int = 1) -> bool:
    return argument(node, share + 1, "train") is True and argument(node, share, "p", "dropout") != 0


def _is_instance_norm(node: Node) -> bool:
    """It is decomposed to a batch norm over a batch of one."""
    data = operand(node, 0, "input")
    return "no_stats" in node.operator and isinstance(data, Value) and (data.sizes or [1])[0] == 1


def _normalizes_by_batch(node: Node) -> bool:
    is_training = argument(node, 3 if "no_stats" in node.operator else 5, "training") is True
    return is_training and not _is_instance_norm(node)


def _paddle_normalizes_by_batch(node: Node) -> bool:
    is_test = argument(node, None, "is_test") is not False and not argument(node, None, "trainable_statistics")
    return not (is_test or argument(node, None, "use_global_stats"))


_FAMILIES: dict[str, Callable[[Node], object]] = {
    "aten.dropout aten.feature_dropout aten.alpha_dropout aten.feature_alpha_dropout aten.native_dropout": _drops,
    "aten.lstm aten.gru aten.rnn_tanh aten.rnn_relu": lambda node: (
        _drops(node, 5) and argument(node, 4, "num_layers") != 1
    ),
    "aten.scaled_dot_product_attention": lambda node: isinstance(p := argument(node, 4, "dropout_p"), float) and p > 0,
    "aten.batch_norm aten.native_batch_norm aten.cudnn_batch_norm aten._native_batch_norm_legit"
    " aten._native_batch_norm_legit_functional": _normalizes_by_batch,
    "aten._batch_norm_with_update aten._batch_norm_with_update_functional": lambda node: True,
    "Dropout": lambda node: _scalar(argument(node, 2)) in (True, 1) and _scalar(argument(node, 1)) != 0,
    "BatchNormalization": lambda node: argument(node, None, "training_mode") or len(node.outputs) > 1,
    "dropout": lambda node: argument(node, None, "is_test") is False and argument(node, None, "dropout_prob", "p") != 0,
    "batch_norm sync_batch_norm": _paddle_normalizes_by_batch,
}
_IN_TRAINING = {name: test for names, test in _FAMILIES.items() for name in names.split()}
