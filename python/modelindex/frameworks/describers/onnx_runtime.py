"""What ONNX Runtime loads on its CPU provider: its registries, and its answers to tiny models. It needs no `onnx`.

An operator has an entry for each version of its schema, as `Relu:14`, with these parts between ` | `:

    T,T?,V*->T      the type of each input and output. `?` is optional and `*` variadic; `_` stands for any type
    axis! mode      the attributes. `!` is required, and `*` admits others
    T=int8,int32    the tensor types that the schema allows
    T=int8; T=bool  each kernel's types, or `none`
    18 19           the opsets in which a call that has no kernel is not known to be refused, as it may be a function

A deprecated schema has the entry `deprecated`.
"""

import importlib
import os
import re
import struct
import sys
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any, Callable, Dict, List, Optional, Sequence, Tuple, Union

Types = Dict[str, List[str]]

ELEMENTS = """undefined float uint8 int8 uint16 int16 int32 int64 string bool float16 double uint32 uint64 complex64
complex128 bfloat16""".split()  # noqa: SIM905
SPELLINGS = {"float": "float32", "double": "float64", "float4e2m1": "float4_e2m1fn", "float8e8m0": "float8_e8m0fnu"}
NUMBERS = {SPELLINGS.get(name, name): number for number, name in enumerate(ELEMENTS)}
PROBED = NUMBERS.keys() - {"complex64", "complex128"}
"""A complex tensor is refused before any kernel is looked for."""
SCHEMALESS_DOMAINS = ("ai.onnx.training", "ai.onnx.preview", "ai.onnx.preview.training", "org.pytorch.aten")
TRIED = range(1, 64)
NO_END = 2**31 - 1


def field(number: int, value: Union[int, str, bytes]) -> bytes:
    """One field of a protobuf."""
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def port(name: str, dtype: str, rank: int = 0) -> bytes:
    """Each size is 1. With rank 0, it has no shape."""
    shape = field(2, field(1, field(1, 1)) * rank) if rank else b""
    return field(1, name) + field(2, field(1, field(1, NUMBERS[dtype]) + shape))


def attribute(name: str, kind: int = 2, number: int = 1) -> bytes:
    """Of one of the types float, int, string, floats, ints and strings."""
    one = struct.pack("<f", 1)
    values = {1: b"\x15" + one, 2: field(3, number), 3: field(4, "a"), 6: field(7, one), 7: field(8, 1)}
    return field(1, name) + values.get(kind, field(9, "a")) + field(20, kind)


def model_of(graph: bytes, opsets: Dict[str, int], ir: int = 6) -> bytes:
    imports = b"".join(field(8, field(1, name) + field(2, version)) for name, version in {"": 13, **opsets}.items())
    return field(1, ir) + field(7, field(2, "g") + graph) + imports


def refusal(model: Union[bytes, str], save_as: str = "") -> Optional[str]:
    runtime = importlib.import_module("onnxruntime")
    options = runtime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.optimized_model_filepath = save_as
    try:
        runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        return str(error)
    return None


def call(
    domain: str, name: str, opset: int, inputs: Sequence[str], outputs: int, attributes: List[bytes], rank: int = 0
) -> str:
    """Why a model of one node is refused, or nothing."""
    node = field(4, name) + field(7, domain) + b"".join(field(5, each) for each in attributes)
    node += b"".join(field(1, f"x{place}") for place in range(len(inputs)))
    node += b"".join(field(2, f"y{place}") for place in range(outputs))
    ports = b"".join(field(11, port(f"x{place}", dtype, rank)) for place, dtype in enumerate(inputs))
    return refusal(model_of(field(1, node) + ports + field(12, field(1, "y0")), {domain: opset})) or ""


def ort_versions(model: bytes) -> List[int]:
    """The release saves a model in its own format, and is offered that under each version."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.ort")
        refusal(model, save_as=str(path))
        saved = path.read_bytes()
        version = re.search(rb"\x01\0\0\0([0-9])\0", saved)
        if saved[4:8] != b"ORTM" or not version:
            return []
        loaded = []
        for number in range(1, 10):
            path.write_bytes(saved[: version.start(1)] + str(number).encode() + saved[version.end(1) :])
            loaded += [] if refusal(str(path)) else [number]
        return loaded


def versions(domains: Sequence[str]) -> Dict[str, List[int]]:
    """A domain that takes every version is one that the release does not know."""
    graph = field(11, port("x", "float32")) + field(12, port("x", "float32"))
    cause = refusal(model_of(graph, {"": 7}))
    if cause:
        raise RuntimeError(cause)  # every probe would fail
    loaded = {
        name or "ai.onnx": [n for n in TRIED if not refusal(model_of(graph, {"": 7, name: n}))] for name in domains
    }
    loaded["ir"] = [n for n in TRIED if not refusal(model_of(graph, {"": 7}, n))]
    loaded["ort"] = ort_versions(model_of(graph, {"": 7}))
    return {name: [min(found), max(found)] for name, found in loaded.items() if found and TRIED[-1] not in found}


def tensor_types(names: Sequence[str]) -> List[str]:
    """In numpy's spelling."""
    elements = (name[7:-1] for name in names if name.startswith("tensor("))
    return sorted({SPELLINGS.get(name) or re.sub(r"(?<=float\d)e", "_e", name) for name in elements})


def parameters(formal: Sequence[Any]) -> List[str]:
    marks = {"Single": "", "Optional": "?", "Variadic": "*"}
    return [(type_of(each) if each.isHomogeneous else "_") + marks[each.option.name] for each in formal]


def type_of(parameter: Any) -> str:
    return next(iter(tensor_types([parameter.typeStr])), "_") if "(" in parameter.typeStr else str(parameter.typeStr)


def kernels_of(schema: Any, kernels: Sequence[Any], allowed: Types) -> List[Types]:
    """Those that differ only in their one type become one."""
    found = [
        {name: tensor_types(types) for name, types in sorted(kernel.type_constraints.items()) if name in allowed}
        for kernel in kernels
        for first, last in [kernel.version_range]
        if first == schema.since_version or first < schema.since_version <= last < NO_END
    ]
    names = {name for kernel in found for name in kernel}
    if len(names) == 1 and all(found):
        return [{name: sorted({dtype for kernel in found for dtype in kernel[name]}) for name in names}]
    return sorted(found, key=spell)


def spell(types: Types) -> str:
    return " ".join(name + "=" + ",".join(listed) for name, listed in types.items())


def apart(work: Callable[[], str]) -> str:
    """Nothing if it crashes, as some operators do on inputs without a shape. Only Linux forks soundly."""
    if sys.platform != "linux":
        return work()
    reading, writing = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            os.write(writing, work().encode())
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        text = pipe.read()
    os.waitpid(child, 0)
    return text


def entry(schema: Any, registered: Sequence[Any], opsets: range, probes: bool = True) -> str:
    allowed = {each.type_param_str: tensor_types(each.allowed_type_strs) for each in schema.type_constraints}
    kernels = kernels_of(schema, registered, allowed)
    inputs = [each.typeStr for each in schema.inputs[: max(1, schema.min_input)]]
    choices = {name: [t for t in allowed.get(name, tensor_types([name])) if t in PROBED] for name in inputs}
    bound = {name: "float32" if "float32" in types else [*types, "float32"][0] for name, types in choices.items()}
    without_kernel = [
        {name: dtype}
        for name, types in choices.items()
        for dtype in types
        if dtype != "float16" and not any(dtype in kernel.get(name, [dtype]) for kernel in kernels)
    ]
    bound.update(without_kernel[0] if without_kernel else {})
    required = [attribute(name, int(each.type)) for name, each in schema.attributes.items() if each.required]

    def answer(opset: int, *more: bytes, rank: int = 0) -> str:
        types = [bound[name] for name in inputs]
        outputs = max(1, schema.min_output)
        return call(schema.domain, schema.name, opset, types, outputs, [*required, *more], rank) if probes else ""

    attributes = sorted(name + "!" * each.required for name, each in schema.attributes.items())
    if "Unrecognized attribute" not in answer(opsets[0], attribute("unheard_of")):
        attributes.append("*")
    refused = re.compile(rf"implementation for {schema.name}\(|Failed to find kernel for (\S*\.)?{schema.name}\(")

    def may_be_function(opset: int) -> bool:
        """Some functions make their bodies only for inputs with a shape."""
        shaped = (answer(opset, rank=rank) for rank in (2, 3, 4) if not kernels)
        return not refused.search(answer(opset)) or any(
            not text or ("NOT_IMPLEMENTED" in text and not refused.search(text)) for text in shaped
        )

    parts = [
        ",".join(parameters(schema.inputs)) + "->" + ",".join(parameters(schema.outputs)),
        " ".join(attributes),
        spell(dict(sorted(allowed.items()))),
        "; ".join(map(spell, kernels)) if kernels else "none",
        " ".join(str(opset) for opset in opsets if (without_kernel or not kernels) and may_be_function(opset)),
    ]
    return " | ".join(parts)


def operators(schemas: Sequence[Any], kernels: Sequence[Any], highest: Dict[str, List[int]]) -> Dict[str, str]:
    history: Dict[Tuple[str, str], List[int]] = defaultdict(list)
    registered = defaultdict(list)
    for schema in schemas:
        history[schema.domain, schema.name].append(schema.since_version)
    for kernel in kernels:
        if kernel.provider == "CPUExecutionProvider":
            registered[kernel.domain, kernel.op_name].append(kernel)
    found = {}
    for schema in schemas:
        key, since = (schema.domain, schema.name), schema.since_version
        end = min([n for n in history[key] if n > since] + [highest.get(key[0] or "ai.onnx", [since])[-1] + 1])
        if since < end:
            name = ".".join(filter(None, key)) + f":{since}"
            work = partial(entry, schema, registered[key], range(since, end))
            found[name] = "deprecated" if schema.deprecated else apart(work) or work(probes=False)
    return found


def attribute_values() -> Dict[str, bool]:
    """Values that a kernel refuses when it is made. Each is held against a usual one, which must load."""
    sizes = [attribute(name, 2, 32) for name in ("K", "N", "block_size")]
    quantized = ["float32", "uint8", "float32"]
    cases = [("com.microsoft", "MatMulNBits", 1, quantized, sizes, "bits", 4, range(2, 9))] + [
        ("", name, 14, ["float32"] * 3, [attribute("hidden_size")], "layout", 0, range(1, 2))
        for name in ("RNN", "GRU", "LSTM")
    ]
    found = {}
    for domain, name, opset, inputs, others, key, usual, values in cases:
        answer = partial(call, domain, name, opset, inputs, 1)
        if not answer([*others, attribute(key, 2, usual)]):
            operator = f"{domain}.{name}".lstrip(".")
            found.update({f"{operator} {key}={n}": False for n in values if answer([*others, attribute(key, 2, n)])})
    return found


def describe() -> Dict[str, Any]:
    release = importlib.import_module("onnxruntime").__version__
    state = importlib.import_module("onnxruntime.capi.onnxruntime_pybind11_state")
    schemas: List[Any] = getattr(state, "get_all_operator_schema", list)()  # from 1.16
    highest = versions(sorted({"", "ai.onnx.ml", "com.microsoft", *SCHEMALESS_DOMAINS, *(s.domain for s in schemas)}))
    return {
        "release": release,
        "versions": highest,
        "operators": operators(schemas, state.get_all_opkernel_def(), highest) if schemas else None,
        "features": attribute_values(),
    }


DESCRIBE = {"onnxruntime": ("onnxruntime", describe)}
