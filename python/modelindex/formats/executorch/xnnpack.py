"""The graph inside an XNNPACK delegate's blob."""

from dataclasses import dataclass, field
from math import prod
from struct import Struct

from modelindex._native import Source
from modelindex.formats.executorch.container import Extent, identifier, require_size
from modelindex.formats.wire.flatbuffer import Table, pick, root_table

BACKEND = "XnnpackBackend"
_HEADER = Struct("<10xIIIQ")
_QUANTIZED_VALUE = 2
_NODE_KINDS = """
    Add FullyConnected Softmax Sigmoid StaticTranspose Clamp Conv2d Div StaticResizeBilinear2D StaticConstantPad
    AvgPooling2d Minimum DepthwiseConv2d MaxPooling2d Multiply Subtract Floor Convert GlobalAvgPooling2d StaticReshape
    ArgMaxPooling2d SquareRoot Ceiling Hardswish LeakyReLU Maximum Negate Square ELU Abs PReLU Concatenate2
    Concatenate3 Concatenate4 StaticSlice ScaledDotProductAttention BatchMatrixMultiply Concatenate5 ConvTranspose2d
    ReciprocalSquareRoot Log Gelu Tanh Exp Sin Copy Cos ApproxGelu
"""
_OPERATORS = {tag: f"XNN{kind}" for tag, kind in enumerate(_NODE_KINDS.split(), start=1)}


@dataclass
class Blob:
    graph: Table
    operators: list[str]
    constants: list[str | Extent] = field(default_factory=list)
    """Each weight or set of scales: a key of the program's named data or of a .ptd, or bytes of the file."""
    parameters: dict[str | Extent, int] = field(default_factory=dict)
    """The number of elements in each of the constants that is a tensor."""


def read_blob(file: Source, extent: Extent) -> Blob | None:
    """None for a form that is not known here."""
    source = file.slice(*extent)
    if identifier(source) != "XH00":
        return None
    graph_offset, graph_size, data_offset, data_size = _HEADER.unpack(source.read(0, _HEADER.size))
    require_size(source, graph_offset + graph_size, "an XNNPACK blob's graph")
    if data_size:
        require_size(source, data_offset + data_size, "an XNNPACK blob's data")
    flatbuffer = source.slice(graph_offset, graph_size)
    if identifier(flatbuffer) != "XN01":
        return None
    graph = root_table(flatbuffer)
    tags = [node.number(0, "B") for node in graph.tables(1)]
    blob = Blob(graph, [_OPERATORS.get(tag) or f"XNNNode{tag}" for tag in tags])
    for entry in graph.tables(8)[1:]:  # index 0 stands for "no constant"
        key, start, size = entry.string(2), data_offset + entry.number(0, "Q"), entry.number(1, "Q")
        if size and not key:
            require_size(source, start + size, "a weight of an XNNPACK blob")
        blob.constants.append(key or Extent(extent.offset + start, size))
    for tensor in map(tensor_of, graph.tables(2) if blob.constants else ()):
        if index := tensor.number(3, "I"):
            blob.parameters[pick(blob.constants, index - 1, "XNNPACK constant")] = prod(tensor.numbers(2, "I")[:16])
    return blob


def tensor_of(value: Table) -> Table:
    tensor = value.required_table(1)
    return tensor.required_table(0) if value.number(0, "B") == _QUANTIZED_VALUE else tensor
