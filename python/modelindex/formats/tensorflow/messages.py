"""The protobuf messages that TensorFlow's formats share."""

from typing import Any

SHAPE_MESSAGES = {
    "Shape": {"dims": (2, "Dimension[]"), "unknown_rank": (3, "bool")},
    "Dimension": {"size": (1, "int64")},
}
_DTYPE_NAMES = """
float32 float64 int32 uint8 int16 int8 string complex64 int64 bool qint8 quint8 qint32 bfloat16 qint16 quint16 uint16
complex128 float16 resource variant uint32 uint64 float8_e5m2 float8_e4m3fn
"""
DTYPES = dict(enumerate(_DTYPE_NAMES.split(), 1))
VARIABLE_OPERATORS = {"Variable", "VariableV2", "VarHandleOp"}


def shape_of(shape: Any) -> list[int] | None:
    return None if shape.unknown_rank else [dim.size for dim in shape.dims]
