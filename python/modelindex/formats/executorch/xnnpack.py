"""The graph inside an XNNPACK delegate's blob."""

from dataclasses import dataclass, field
from struct import Struct
from typing import NamedTuple

from modelindex._native import Source
from modelindex.formats.executorch.container import Extent, Layout, identifier, require_size
from modelindex.formats.wire.flatbuffer import Table, pick, root_table

BACKEND = "XnnpackBackend"
_HEADER = Struct("<10xIIIQ")
_QUANTIZED_VALUE = 2
_MAX_RANK = 16
_NODE_KINDS = """
    Add FullyConnected Softmax Sigmoid StaticTranspose Clamp Conv2d Div StaticResizeBilinear2D StaticConstantPad
    AvgPooling2d Minimum DepthwiseConv2d MaxPooling2d Multiply Subtract Floor Convert GlobalAvgPooling2d StaticReshape
    ArgMaxPooling2d SquareRoot Ceiling Hardswish LeakyReLU Maximum Negate Square ELU Abs PReLU Concatenate2
    Concatenate3 Concatenate4 StaticSlice ScaledDotProductAttention BatchMatrixMultiply Concatenate5 ConvTranspose2d
    ReciprocalSquareRoot Log Gelu Tanh Exp Sin Copy Cos ApproxGelu
"""
_OPERATORS = {tag: f"XNN{kind}" for tag, kind in enumerate(_NODE_KINDS.split(), start=1)}
_DTYPES = "float32 float16 int8 uint8 int32 int8 int32 int4 int8 int4 int8 int32 float32 bfloat16"
_DTYPE_NAMES = dict(enumerate(_DTYPES.split(), start=1))
_SCALE_BUFFER_SLOTS = {1: 2, 4: 4}
"""By the kind of quantization: per channel, or per group."""


class Weight(NamedTuple):
    data: str | Extent
    layout: Layout
    size: int


@dataclass
class Blob:
    graph_size: int
    nodes: list[Table]
    operators: list[str]
    constants: list[str | Extent] = field(default_factory=list)
    """Each weight or set of scales: a key of the program's named data or of a .ptd, or bytes of the file."""
    weights: list[Weight] = field(default_factory=list)
    """The constants that are tensors."""
    tensors: dict[int, Table] = field(default_factory=dict)
    """All values, by their ids."""
    features: set[str] = field(default_factory=set)
    """What old runtimes cannot read: `named_data` and `scale_buffers`."""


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
    nodes = graph.tables(1)
    tags = (node.number(0, "B") for node in nodes)
    blob, sizes = Blob(graph_size, nodes, [_OPERATORS.get(tag) or f"XNNNode{tag}" for tag in tags]), []
    for entry in graph.tables(8)[1:]:  # index 0 stands for "no constant"
        key, start, size = entry.string(2), data_offset + entry.number(0, "Q"), entry.number(1, "Q")
        if key:
            blob.features.add("named_data")
        elif size:
            require_size(source, start + size, "a weight of an XNNPACK blob")
        blob.constants.append(key or Extent(extent.offset + start, size))
        sizes.append(size)
    for tag, tensor in graph.unions(2):
        if tag == _QUANTIZED_VALUE:
            slot = _SCALE_BUFFER_SLOTS.get(tensor.number(1, "B"))
            if slot and tensor.required_table(2).number(slot, "I"):
                blob.features.add("scale_buffers")
            tensor = tensor.required_table(0)
        blob.tensors[tensor.number(6, "I")] = tensor
        if index := tensor.number(3, "I"):
            data = pick(blob.constants, index - 1, "XNNPACK constant")
            blob.weights.append(Weight(data, layout_of(tensor), sizes[index - 1]))
    return blob


def layout_of(tensor: Table) -> Layout:
    return Layout(_DTYPE_NAMES.get(tensor.number(0, "h")), tensor.numbers(2, "I")[:_MAX_RANK])
