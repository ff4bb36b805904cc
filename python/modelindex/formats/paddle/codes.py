"""The numbers and names that Paddle's protobuf, tensor stream and Lite formats share."""

from collections.abc import Iterable
from functools import cache

from modelindex.formats.wire.protobuf import Schema

DTYPES = {
    0: "bool",
    1: "int16",
    2: "int32",
    3: "int64",
    4: "float16",
    5: "float32",
    6: "float64",
    20: "uint8",
    21: "int8",
    22: "bfloat16",
    23: "complex64",
    24: "complex128",
    32: "float8_e4m3fn",
    33: "float8_e5m2",
    36: "uint16",
    37: "uint32",
    38: "uint64",
}
KINDS = {
    7: "tensor",
    8: "selected_rows",
    9: "feed",
    10: "fetch",
    11: "step_scopes",
    12: "rank_table",
    13: "tensor_array",
    15: "reader",
    17: "raw",
    25: "string",
    26: "strings",
    27: "vocab",
    30: "sparse_coo",
    31: "sparse_csr",
}
STORED_KINDS = {"tensor", "selected_rows", "vocab"}

KERNEL_ATTRIBUTE = "__@kernel_type_attr@__"
_LITE_TARGETS = {
    "1": "host",
    "2": "x86",
    "3": "cuda",
    "4": "arm",
    "5": "opencl",
    "6": "any",
    "7": "fpga",
    "8": "npu",
    "9": "xpu",
    "10": "bm",
    "11": "mlu",
    "12": "rknpu",
    "13": "apu",
    "14": "huawei_ascend_npu",
    "15": "imagination_nna",
    "16": "intel_fpga",
    "17": "metal",
    "18": "nnadapter",
}

_MESSAGES = {
    "Program": {"blocks": (1, "Block[]"), "version": (4, "Version"), "op_versions": (5, "OpVersions")},
    "Version": {"number": (1, "int64")},
    "OpVersions": {"pairs": (1, "OpVersion[]")},
    "OpVersion": {"name": (1, "string"), "version": (2, "Version")},
    "Block": {"vars": (3, "Var[]"), "ops": (4, "Op[]")},
    "Var": {"name": (1, "string"), "type": (2, "VarType()"), "persistable": (3, "bool")},
    "VarType": {"kind": (1, "int32"), "selected_rows": (2, "Tensor"), "tensor": (3, "Lod"), "tensor_array": (4, "Lod")},
    "Lod": {"tensor": (1, "Tensor|None"), "level": (2, "int32")},
    "Tensor": {"dtype": (1, "int32"), "dims": (2, "int64[]")},
    "Op": {"inputs": (1, "Slot[]()"), "outputs": (2, "Slot[]()"), "type": (3, "string"), "attrs": (4, "Attr[]()")},
    "Slot": {"name": (1, "string"), "vars": (2, "string[]")},
    "Attr": {
        "name": (1, "string"),
        "type": (2, "int32"),
        "int": (3, "int32"),
        "float": (4, "float"),
        "string": (5, "bytes"),  # some hold a serialized engine or program
        "ints": (6, "int32[]"),
        "floats": (7, "float[]"),
        "bool": (10, "bool"),
        "bools": (11, "bool[]"),
        "block": (12, "int32"),
        "long": (13, "int64"),
        "blocks": (14, "int32[]"),
        "longs": (15, "int64[]"),
        "doubles": (16, "double[]"),
        "var": (17, "string"),
        "vars": (18, "string[]"),
        "double": (19, "double"),
        "scalar": (20, "Scalar"),
        "scalars": (21, "Scalar[]"),
    },
    "Scalar": {
        "type": (1, "int32"),
        "bool": (2, "bool"),
        "long": (3, "int64"),
        "double": (4, "double"),
        "c": (5, "Pair"),
    },
    "Pair": {"real": (1, "double"), "imaginary": (2, "double")},
}
SCHEMA = Schema(**_MESSAGES)


@cache
def full_schema() -> Schema:
    """With lists of strings, which only a graph's nodes need. Stack traces in them may be most of a program."""
    return Schema(**_MESSAGES | {"Attr": _MESSAGES["Attr"] | {"strings": (8, "bytes[]")}})


def lite_targets(kernels: Iterable[str]) -> list[str]:
    """The hardware that Lite kernels were picked for. A kernel is spelled `op/alias/target/precision/layout`."""
    codes = {parts[-3] for kernel in kernels if len(parts := kernel.split("/")) >= 5}
    return sorted(_LITE_TARGETS.get(code, code) for code in codes)
