"""What the interpreter of LiteRT or tflite-runtime loads, found by offering it tiny models.

An operator's entry is as `code=108 versions=1,2 refuses=float64`. It refuses `mixed` if its inputs must have one type.
"""

import importlib
import re
import struct
from functools import partial
from typing import Any, Dict, List, Sequence

Table = Dict[int, Any]
"""By slot: a number, the bytes of a string or of a list of bytes, a list of numbers or tables, or a table."""

DTYPES = """float32 float16 int32 uint8 int64 string bool int16 complex64 int8 float64 complex128 uint64 resource
variant uint32 uint16 int4 bfloat16""".split()  # noqa: SIM905
CUSTOM = 32
NO_OPTIONS = b"\0\0\1\0\0$\1"
"""An empty flexbuffer map. A custom operator crashes without one."""
CUSTOM_NAMES = ("TFLite_Detection_PostProcess", "Mfcc", "AudioSpectrogram", "NumericVerify")
"""Those that the standard resolver has had. An interpreter cannot list its own."""
UNARY = ("ABS", "COS", "SIN", "LOG", "SQRT", "RSQRT", "SQUARE", "LOGICAL_NOT")
BINARY = ("ADD", "SUB", "MUL", "DIV", "POW", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "FLOOR_DIV", "FLOOR_MOD")


def write(out: bytearray, at: int, value: Any) -> None:
    """Put a value in the four bytes at `at`: a number itself, and else the distance to its place at the end."""
    if isinstance(value, (int, float)):
        struct.pack_into("<f" if isinstance(value, float) else "<i", out, at, value)
        return
    out += bytes(-len(out) % 4)
    if isinstance(value, dict):
        slots = max(value, default=0) // 2 * 2 + 2
        places = [4 + 4 * slot if slot in value else 0 for slot in range(slots)]
        out += struct.pack(f"<{2 + slots}H", 4 + 2 * slots, 4 + 4 * slots, *places)
        head, items = 4 + 2 * slots, value
    else:
        head = slots = len(value)
        items = {} if isinstance(value, bytes) else dict(enumerate(value))
    start = len(out)
    struct.pack_into("<I", out, at, start - at)
    out += struct.pack("<i", head) + (value + b"\0" if isinstance(value, bytes) else bytes(4 * slots))
    for slot, item in items.items():
        write(out, start + 4 + 4 * slot, item)


def refusal(module: Any, code: Table, types: Sequence[int] = (0,), schema: int = 3) -> str:
    """Why a model is refused, or nothing. With several types, the operator makes the last tensor from the others."""
    tensors = [{0: [1], 1: dtype, 3: b"t"} for dtype in types]
    inputs, outputs = list(range(len(types) - 1)), [len(types) - 1]
    calls = [{1: inputs, 2: outputs, 5: NO_OPTIONS}] if inputs else []
    graph = {0: tensors, 1: inputs or outputs, 2: outputs, 3: calls}
    model = bytearray(b"\0\0\0\0TFL3")
    write(model, 0, {0: schema, 1: [code], 2: [graph], 4: [{}]})
    try:
        module.Interpreter(model_content=bytes(model)).allocate_tensors()
    except Exception as error:
        return str(error)
    return ""


def builtin(number: int, version: int = 1) -> Table:
    return {0: min(number, 127), 2: version, 3: number}


def refused_types(module: Any, name: str, number: int) -> List[str]:
    """Only where the kernel names the type as its reason: these tensors have no quantization, for example."""
    if name in BINARY:
        return ["mixed"] * ("type != " in refusal(module, builtin(number), (0, 2, 0)))
    if name not in UNARY:
        return []
    answers = {dtype: refusal(module, builtin(number), (n, n)) for n, dtype in enumerate(DTYPES)}
    return [dtype for dtype, answer in answers.items() if "is unsupported by op" in answer]


def operators(module: Any) -> Dict[str, str]:
    found = {}
    for number in range(512):
        named = re.search(r"builtin opcode '(\w+)'", refusal(module, builtin(number, 9999)))
        versions = [str(n) for n in range(1, 40) if named and not refusal(module, builtin(number, n))]
        if named and versions:
            refuses = ",".join(refused_types(module, named[1], number))
            found[named[1]] = f"code={number} versions={','.join(versions)}" + f" refuses={refuses}" * bool(refuses)
    for name in CUSTOM_NAMES:
        if "unresolved custom op" not in refusal(module, {0: CUSTOM, 1: name.encode()}, (0, 0, 0, 0, 0)):
            found[name] = "..."
    return found


def describe(package: str) -> Dict[str, Any]:
    module = importlib.import_module(package + ".interpreter")
    loaded = {
        "schema": [n for n in range(16) if not refusal(module, builtin(0), schema=n)],
        "tensor_type": [n for n in range(64) if not refusal(module, builtin(0), [n])],
    }
    return {
        "release": importlib.import_module(package).__version__,
        "versions": {name: [min(found), max(found)] for name, found in loaded.items()},
        "operators": operators(module),
    }


PACKAGES = {"litert": "ai_edge_litert", "tflite-runtime": "tflite_runtime"}
DESCRIBE = {framework: (package, partial(describe, package)) for framework, package in PACKAGES.items()}
