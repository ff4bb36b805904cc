"""The distinct calls of an ONNX model, with their types, as `artifacts.operator_calls` spells them.

Most files declare the types of their ports and weights only. The others follow from the operators, where that is sure.
"""

from collections import ChainMap, defaultdict
from collections.abc import Iterable, Mapping, MutableMapping
from functools import cached_property
from typing import Any

Types = MutableMapping[str, int]
"""Element types by the names of values. Any other name is unknown."""

_UNKNOWN, _ABSENT, _UINT8, _INT32, _INT64, _BOOL = 0, -1, 2, 6, 7, 9
_AS_FIRST_INPUT = """
Abs Acos Acosh Add AffineGrid Asin Asinh Atan Atanh Attention AveragePool BatchNormalization BitShift BitwiseAnd
BitwiseNot BitwiseOr BitwiseXor Ceil Celu CenterCropPad Clip Col2Im Compress Concat Conv ConvTranspose Cos Cosh CumProd
CumSum DFT DeformConv DepthToSpace Det Div Dropout Einsum Elu Erf Exp Expand Flatten Floor GRU Gather GatherElements
GatherND Gelu Gemm GlobalAveragePool GlobalLpPool GlobalMaxPool GridSample GroupNormalization HardSigmoid HardSwish
Hardmax Identity InstanceNormalization LRN LSTM LeakyRelu Log LogSoftmax LpNormalization LpPool MatMul Max MaxPool
MaxRoiPool MaxUnpool Mean MeanVarianceNormalization Min Mish Mod Mul Neg Not PRelu Pad Pow RNN Range Reciprocal ReduceL1
ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape
Resize ReverseSequence RoiAlign RotaryEmbedding Round STFT Scatter ScatterElements ScatterND Selu Shrink Sigmoid Sign
Sin Sinh Slice Softmax Softplus Softsign SpaceToDepth Split Sqrt Squeeze Sub Sum Swish Tan Tanh ThresholdedRelu Tile
TopK Transpose Trilu Unique Unsqueeze Upsample
"""
_AS_FIRST_INPUT_OF_MICROSOFT = """
Attention BiasGelu DynamicQuantizeMatMul FastGelu FusedConv FusedGemm FusedMatMul Gelu GroupQueryAttention MatMulNBits
MultiHeadAttention QuickGelu RotaryEmbedding SkipLayerNormalization SkipSimplifiedLayerNormalization
"""
_AS_INPUT = {
    **dict.fromkeys(_AS_FIRST_INPUT.split(), 0),
    **{f"com.microsoft.{name}": 0 for name in _AS_FIRST_INPUT_OF_MICROSOFT.split()},
    **dict.fromkeys(("CastLike", "Where", "DequantizeLinear"), 1),
    **dict.fromkeys(("LayerNormalization", "SimplifiedLayerNormalization", "RMSNormalization"), 1),
    **dict.fromkeys(("OneHot", "QuantizeLinear"), 2),
    **dict.fromkeys(("QLinearConv", "QLinearMatMul"), 7),
}
"""The input whose type the first output has."""
_FIXED = {
    **dict.fromkeys(("And", "Or", "Xor", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"), _BOOL),
    **dict.fromkeys(("IsInf", "IsNaN"), _BOOL),
    **dict.fromkeys(("ArgMax", "ArgMin", "NonMaxSuppression", "NonZero", "Shape", "Size"), _INT64),
    **dict.fromkeys(("ConvInteger", "MatMulInteger"), _INT32),
    "DynamicQuantizeLinear": _UINT8,
}
_NAMING_THE_TYPE = {
    "to": ("Cast", "BitCast"),
    "dtype": ("Bernoulli", "EyeLike", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"),
    "output_dtype": ("QuantizeLinear", "DequantizeLinear"),
}
"""The attributes that give the output's type, with their operators."""
_VALUES_KEPT = ("bits", "layout")
"""The attributes of which kernels take only some values."""
_MOST_PLACES, _DEEPEST_CALL, _MOST_CALLS = 64, 32, 10_000


def qualified(domain: str, name: str) -> str:
    return name if domain in ("", "ai.onnx") else f"{domain}.{name}"


def distinct_calls(model: Any, dtypes: Mapping[int, str]) -> list[str]:
    """Of the graph, its subgraphs and the functions that they call. A domain that is not imported has opset 0."""
    walk = _Walk(model)
    walk.graph(model.graph, defaultdict(int))
    opsets = {opset.domain or "ai.onnx": opset.version for opset in model.opsets}
    names = {**dtypes, _ABSENT: "-"}

    def spell(types: Iterable[int]) -> str:
        return ",".join(names.get(number, "?") for number in types)

    return sorted(
        {
            f"{qualified(domain, name)}:{opsets.get(domain or 'ai.onnx', 0)}"
            + " ".join([f"({spell(inputs[:_MOST_PLACES])})->({spell(outputs[:_MOST_PLACES])})", *sorted(attributes)])
            for domain, name, inputs, outputs, attributes in walk.calls
        }
    )


class _Walk:
    def __init__(self, model: Any) -> None:
        self.calls: set[tuple[str, str, tuple[int, ...], tuple[int, ...], tuple[str, ...]]] = set()
        self._functions: dict[tuple[str, str], list[Any]] = {}
        for function in model.functions:
            self._functions.setdefault((function.domain, function.name), []).append(function)
        self._results: dict[tuple[str, str, tuple[int, ...]], list[int]] = {}
        self._main, self._depth = model.graph, 0

    def graph(self, graph: Any, types: Types) -> None:
        types.update({value.name: value.type.tensor.elem_type for value in graph.inputs})
        types.update({tensor.name: tensor.data_type for tensor in graph.initializers})
        declared = {value.name: value.type.tensor.elem_type for value in (*graph.types, *graph.outputs)}
        self.nodes(graph.nodes, types, declared)

    def nodes(self, nodes: Iterable[Any], types: Types, declared: Mapping[str, int]) -> None:
        types[""], type_of = _ABSENT, types.__getitem__
        seen: dict[object, int] = {}
        for node in nodes:
            domain, name, inputs = node.domain, node.op_type, tuple(map(type_of, node.inputs))
            # Most nodes have one output and no attributes, and repeat an earlier call.
            only = node.outputs[0] if len(node.outputs) == 1 and not node.attributes else ""
            if only and (call := (domain, name, inputs, declared.get(only))) in seen:
                types[only] = seen[call]
                continue
            if self._functions and (domain, name) in self._functions:
                types.update(zip(filter(None, node.outputs), self._call(node, inputs), strict=False))
                continue
            operator = qualified(domain, name) if domain else name
            place = _AS_INPUT.get(operator, len(inputs))
            result = inputs[place] if place < len(inputs) and inputs[place] > 0 else _FIXED.get(operator, _UNKNOWN)
            attributes = []
            for attribute in node.attributes:
                key = attribute.name
                if operator in _NAMING_THE_TYPE.get(key, ()):
                    result = max([_UNKNOWN, *attribute.int])
                elif key in _VALUES_KEPT and attribute.int:
                    key = f"{key}={attribute.int[0]}"
                elif key == "value" and attribute.tensor and operator in ("Constant", "ConstantOfShape"):
                    result = attribute.tensor[0].data_type
                elif attribute.graph:
                    self._subgraph(attribute.graph[0], types, is_pruned=name == "If" and self._is_constant(node.inputs))
                attributes.append(key)
            outputs = []
            for value in node.outputs:
                if value:
                    types[value] = declared.get(value) or result
                outputs.append(types[value])
                result = result if operator == "Split" else _UNKNOWN
            self.calls.add((domain, name, inputs, tuple(outputs), tuple(attributes)))
            if only:
                seen[call] = outputs[0]

    def _subgraph(self, graph: Any, outer: Types, is_pruned: bool) -> None:
        """A branch that a constant rules out needs no kernels. Which of the two it is, is not read."""
        known, self.calls = self.calls, set()
        self.graph(graph, ChainMap({}, outer))
        for domain, name, inputs, outputs, attributes in self.calls:
            if is_pruned:
                inputs, outputs = (tuple(min(it, _UNKNOWN) for it in side) for side in (inputs, outputs))
            known.add((domain, name, inputs, outputs, attributes))
        self.calls = known

    def _is_constant(self, names: Iterable[str]) -> bool:
        return self._constants.issuperset(names)

    @cached_property
    def _constants(self) -> set[str]:
        """The values of the main graph that an optimizer can work out: those made of weights and shapes."""
        found = {"", *(tensor.name for tensor in self._main.initializers)}
        for node in self._main.nodes:
            if node.op_type in ("Shape", "Size") or found.issuperset(node.inputs):
                found.update(node.outputs)
        return found

    def _call(self, node: Any, inputs: tuple[int, ...]) -> list[int]:
        """The types that a function of the model returns. One with overloads is not entered."""
        key = node.domain, node.op_type, inputs
        if key not in self._results and self._depth < _DEEPEST_CALL and len(self._results) < _MOST_CALLS:
            self._results[key] = []
            (function, *others) = self._functions[key[:2]]
            if not others:
                types = defaultdict(int, zip(function.inputs, inputs, strict=False))
                self._depth += 1
                self.nodes(function.nodes, types, {})
                self._depth -= 1
                self._results[key] = [
                    types[name] for name, kept in zip(function.outputs, node.outputs, strict=False) if kept
                ]
        return self._results.get(key, [])
