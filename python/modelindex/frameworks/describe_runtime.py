"""Write what a framework of this Python can load, as a runtime file: python describe_runtime.py OUT --framework NAME.

This file runs alone, on Python 3.6 or later, where modelindex is not installed. Limits are found by offering tiny
models to the real loaders, so a custom build is described as it is. `checks/runtimes/facts.py` reads the result.
Frameworks other than torch, ExecuTorch and Paddle each have a script in the folder `describers` beside this file.
"""

import argparse
import importlib
import importlib.util
import inspect
import io
import json
import mmap
import os
import pickle
import pkgutil
import re
import runpy
import struct
import sys
import tempfile
import warnings
import zipfile
from contextlib import suppress
from functools import partial, reduce
from pathlib import Path
from typing import Any, Callable, Dict, Iterable, List, Optional, Tuple

Facts = Dict[str, Any]

PROBES = Path(__file__).with_name("describers") / "probes"
VERSIONS_TRIED = range(1, 32)
ROOT_OBJECT = b"\x80\x02c__torch__\nM\n)\x81}(X\x08\x00\x00\x00training\x89ub."
MODULE = "class M(Module):\n  __parameters__ = []\n  training : bool\n"
FORWARD = "  def forward(self: __torch__.M, x: Tensor) -> Tensor:\n"
HOOK = "  def hook(self: __torch__.M, i: Tuple[Tensor]{}) -> None:\n    return None\n"
IDENTITY = FORWARD + "    return x\n"
SYNTAX = {
    "NoneType": MODULE + "  def f(self: __torch__.M, x: NoneType) -> int:\n    return 1\n",
    "Union": MODULE + "  def f(self: __torch__.M, x: Union[int, str]) -> int:\n    return 1\n",
    "Await": MODULE + "  def f(self: __torch__.M, x: Await[int]) -> int:\n    return 1\n",
    "Enum": MODULE + "  def f(self: __torch__.M, x: __torch__.E) -> int:\n    return 1\nclass E(Enum):\n  A = 1\n",
    "complex": MODULE + FORWARD + "    y = 2.j\n    return x\n",
    "__buffers__": MODULE.replace("  training", "  __buffers__ = []\n  training") + IDENTITY,
    "__forward_hooks__": MODULE + '  __forward_hooks__ = ["hook", ]\n' + IDENTITY + HOOK.format(", o: Tensor"),
    "__forward_pre_hooks__": MODULE + '  __forward_pre_hooks__ = ["hook", ]\n' + IDENTITY + HOOK.format(""),
}
BYTECODE_TYPES = {
    "named_tuple": "__torch__.T[NamedTuple, [[a, Tensor]]]",
    "torch_named_tuple": "__torch__.torch.nn.T[NamedTuple, [[a, Tensor]]]",
    "undefined_class": "__torch__.T",
}
PICKLED_MODULES = (
    "torch",
    "torch._utils",
    "torch._tensor",
    "torch.storage",
    "torch.serialization",
    "torch.nn.parameter",
)


def returns(attempt: Callable[[], object]) -> bool:
    try:
        attempt()
    except Exception:
        return False
    return True


def works(attempt: Callable[[], object]) -> bool:
    """Old loaders crash on some input, so each attempt gets a process of its own where forking is sound."""
    if sys.platform != "linux":
        return returns(attempt)
    child = os.fork()
    if child == 0:
        os._exit(0 if returns(attempt) else 1)
    return os.waitpid(child, 0)[1] == 0


def accepted_range(attempt: Callable[[int], object]) -> Optional[List[int]]:
    accepted = [version for version in VERSIONS_TRIED if works(partial(attempt, version))]
    return [min(accepted), max(accepted)] if accepted else None


def pickled(value: object) -> bytes:
    return pickle.dumps(value, protocol=2)


def zipped(members: Dict[str, Any]) -> io.BytesIO:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr("archive/" + name, content)
    buffer.seek(0)
    return buffer


def script_archive(code: str = MODULE + IDENTITY, version: int = 1, **members: bytes) -> io.BytesIO:
    base = {"version": str(version), "code/__torch__.py": code, "data.pkl": ROOT_OBJECT, "constants.pkl": pickled(())}
    return zipped({**base, **members})


def lite_archive(version: int, types: Tuple[str, ...] = (), **members: bytes) -> io.BytesIO:
    instructions = (("STOREN", 1, 2), ("DROPR", 1, 0), ("MOVE", 2, 0), ("RET", 0, 0))
    table = ("instructions", instructions), ("operators", ()), ("constants", ()), ("types", types), ("register_size", 2)
    schema = ("arguments", ()), ("returns", ())
    name = "__torch__.M.forward"
    bytecode = ((name, table),) if version == 3 else (version, (name, table, schema))  # 3 was written with no number
    return script_archive(MODULE + IDENTITY, 1, **{"bytecode.pkl": pickled(bytecode)}, **members)


def torch_features(torch: Any, bytecode: Optional[List[int]]) -> Dict[str, bool]:
    newest = bytecode[1] if bytecode else 0

    def flatbuffer() -> None:
        with tempfile.TemporaryDirectory() as folder:
            path = str(Path(folder, "model.ff"))
            torch.jit.load(script_archive())._save_for_lite_interpreter(path, _use_flatbuffer=True)
            torch._C._load_for_lite_interpreter(path, None)

    def debug_string_table() -> None:
        debug = {"code/__torch__.py.debug_pkl": pickled(("FORMAT_WITH_STRING_TABLE", (), ()))}
        load_lite(torch, lite_archive(newest, (), **debug))

    def object_constants() -> None:
        code = MODULE + FORWARD + "    c = CONSTANTS.c0\n    return x\nclass C:\n  n : int\n"
        code += "  def __init__(self: __torch__.C) -> None:\n    self.n = 1\n    return None\n"
        constants = b"\x80\x02c__torch__\nC\n)\x81}(X\x01\x00\x00\x00nK\x01ub\x85."
        torch.jit.load(script_archive(code, 1, **{"constants.pkl": constants}))

    def tensors_folder() -> None:
        storage = (
            b"\x80\x02(X\x07\x00\x00\x00storagectorch\nByteStorage\nX\x01\x00\x00\x000X\x03\x00\x00\x00cpuK\x01tQ."
        )
        torch.load(zipped({"version": "1", "data.pkl": storage, "tensors/0": b"\x00"}))

    model_json = {"version": "1", "model.json": '{"protoVersion": "1", "mainModule": {"name": "m"}}'}
    attempts: Dict[str, Callable[[], object]] = {
        "flatbuffer": flatbuffer,
        "debug_string_table": debug_string_table,
        "object_constants": object_constants,
        "tensors_folder": tensors_folder,
        "prepacked": lambda: torch.ops.prepacked.linear_clamp_run,
        "model_json": lambda: torch.jit.load(zipped(model_json)),
        "package": lambda: importlib.import_module("torch.package").PackageImporter,
        "export": lambda: importlib.import_module("torch.export").load,
        "export_archive": lambda: importlib.import_module("torch.export.pt2_archive._package").load_pt2,
        "export_raw_weights": lambda: importlib.import_module("torch._export.serde.schema").PayloadConfig,
    }
    attempts.update({name: partial(torch.jit.load, script_archive(code)) for name, code in SYNTAX.items()})
    attempts.update({name: partial(load_lite, torch, lite_archive(newest, (t,))) for name, t in BYTECODE_TYPES.items()})
    return {feature: works(attempt) for feature, attempt in attempts.items()}


def load_lite(torch: Any, archive: io.BytesIO) -> None:
    torch._C._load_for_lite_interpreter_from_buffer(archive.getvalue(), None)


def torch_operators(schemas: Iterable[Any]) -> Dict[str, str]:
    operators: Dict[str, List[str]] = {}
    for schema in schemas:
        name = schema.name + ("." + schema.overload_name if schema.overload_name else "")
        arguments = [argument.name for argument in schema.arguments] + (["..."] if "...) ->" in str(schema) else [])
        # Early releases register several schemas under one name: keep every argument of any of them.
        known = operators.setdefault(name, [])
        known += [argument for argument in arguments if argument not in known]
    return {name: " ".join(arguments) for name, arguments in operators.items()}


def torch_globals() -> List[str]:
    """The names that a checkpoint may import, in the modules that checkpoints are made of."""
    layers = importlib.import_module("torch.nn.modules")
    names = []
    for module in [*PICKLED_MODULES, *(layers.__name__ + "." + m.name for m in pkgutil.iter_modules(layers.__path__))]:
        if importlib.util.find_spec(module):
            names += [module + "." + name for name in dir(importlib.import_module(module)) if not name.startswith("__")]
    return sorted(names)


class SafeList(list):  # type: ignore[type-arg]
    pass


class SafeDict(dict):  # type: ignore[type-arg]
    pass


def torch_unpickler(torch: Any) -> Facts:
    """The limits of `weights_only=True`, which torch has from 1.13. What has been imported may widen them."""
    if not importlib.util.find_spec("torch._weights_only_unpickler"):
        return {"features": {}}
    restricted = importlib.import_module("torch._weights_only_unpickler")
    names = [*restricted._get_allowed_globals(), *getattr(restricted, "_get_user_allowed_globals", dict)()]

    def takes(opcode: int) -> bool:
        try:
            restricted.Unpickler(io.BytesIO(bytes([opcode]))).load()
        except Exception as error:
            return "Unsupported operand" not in str(error)
        return True

    def fills(kind: type, content: bytes) -> None:
        torch.serialization.add_safe_globals([kind])
        name = (kind.__module__ + "\n" + kind.__name__ + "\n").encode()
        restricted.Unpickler(io.BytesIO(b"\x80\x02c" + name + b")\x81(" + content + b".")).load()

    saved = io.BytesIO()
    torch.save(argparse.ArgumentParser, saved)
    features = {
        "weights_only_default": not returns(lambda: torch.load(io.BytesIO(saved.getvalue()))),
        "add_safe_globals": hasattr(torch.serialization, "add_safe_globals"),
        "safe_appends": returns(lambda: fills(SafeList, b"NNe")),
        "safe_setitems": returns(lambda: fills(SafeDict, b"NNu")),
    }
    opcodes = bytes(opcode for opcode in range(256) if takes(opcode))
    return {"safe_globals": sorted(set(names)), "opcodes": opcodes.hex(), "features": features}


def torch_devices(torch: Any) -> List[str]:
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":  # modelindex hides the GPUs from the processes that it starts
        del os.environ["CUDA_VISIBLE_DEVICES"]
    devices = ["cpu"]
    for kind in ("cuda", "xpu", "npu", "mtia", "hpu", "mps"):
        module = getattr(torch.backends if kind == "mps" else torch, kind, None)
        if module and module.is_available():
            devices += [kind + ":" + str(index) for index in range(getattr(module, "device_count", lambda: 1)())]
    return devices


def resolves(name: str) -> bool:
    """As `pickle` finds a global, but nothing is called. A `__main__` module would run its program."""
    parts = name.split(".")
    for cut in range(len(parts) - 1, 0, -1):
        with suppress(BaseException):
            if "__main__" not in parts:
                reduce(getattr, parts[cut:], importlib.import_module(".".join(parts[:cut])))
                return True
    return False


def export_schema() -> Optional[List[int]]:
    try:
        serde = [importlib.import_module("torch._export.serde." + name) for name in ("schema", "serialize")]
    except ImportError:
        return None
    version = next((module.SCHEMA_VERSION for module in serde if hasattr(module, "SCHEMA_VERSION")), None)
    major = version[0] if isinstance(version, tuple) else version
    return None if major is None else [major, major]


def describe_torch() -> Facts:
    torch = importlib.import_module("torch")
    torch.jit.load(script_archive())  # if the plainest model fails, so would every probe below
    unpickler = torch_unpickler(torch)  # first, as the imports below add safe globals
    schemas = torch._C._jit_get_all_schemas()
    methods: List[Any] = getattr(torch._C, "_jit_get_custom_class_schemas", list)()
    bytecode = accepted_range(lambda version: load_lite(torch, lite_archive(version)))
    versions = {
        "archive": accepted_range(lambda version: torch.jit.load(script_archive(version=version))),
        "bytecode": bytecode,
        "export_schema": export_schema(),
    }
    return {
        "release": str(torch.__version__),
        "versions": {name: accepted for name, accepted in versions.items() if accepted},
        "operators": torch_operators(schemas),
        "classes": sorted(
            set(re.findall(r"__torch__\.torch\.classes\.(\w+\.\w+)", " ".join(map(str, schemas + methods))))
        ),
        "globals": torch_globals(),
        **unpickler,
        "features": {**torch_features(torch, bytecode), **unpickler["features"]},
        "devices": torch_devices(torch),
    }


def empty_program() -> bytes:
    """A .pte with no methods and no constant segment, which is how programs with a constant buffer look."""
    header = struct.pack("<I4s", 24, b"ET12")
    vtable = struct.pack("<8H", 16, 8, 0, 4, 0, 0, 0, 0)
    return (header + vtable + struct.pack("<iII", 16, 4, 0)).ljust(64, b"\0")


def source_of(name: str) -> str:
    """The text of one of executorch's files. Importing its modules would need all of its export stack."""
    for folder in importlib.import_module("executorch").__path__:
        path = Path(folder, name)
        if path.is_file():
            return path.read_text(encoding="utf-8")
    return ""


def _backends_named_in(code: bytes) -> Optional[List[str]]:
    """Before 0.6 the runtime does not list its backends, but its library holds their names."""
    return sorted({name.decode() for name in re.findall(rb"(?<=\0)[A-Z][A-Za-z]*Backend(?=\0)", code)}) or None


def xnnpack_facts(schema: str, code: bytes) -> Tuple[Optional[List[str]], Dict[str, bool]]:
    """The nodes and features of the delegate. Its schema still lists attention, which has no code from 0.7."""
    union = re.search(r"union XNodeUnion {(.*?)}", schema, re.S)
    if not union:
        return None, {}
    nodes = re.findall(r"^\s*(XNN\w+)", union.group(1), re.M)
    if code and b"xnn_define_scaled_dot_product_attention" not in code and b"defineScaledDot" not in code:
        nodes = [node for node in nodes if node != "XNNScaledDotProductAttention"]
    return nodes, {"xnnpack_named_data": "named_key" in schema, "xnnpack_scale_buffers": "scale_buffer_idx" in schema}


def kernel_features(torch: Any, runtime: Any) -> Dict[str, bool]:
    """Runs the programs of `tools/make_kernel_probes.py`, each twice: a fault may need what the first run left."""
    values, features = torch.arange(1.0, 65.0).reshape(32, 2), {}

    def run(name: str) -> Any:
        module = runtime._load_for_executorch(str(PROBES / name))
        return [module.forward([values])[0].clone() for _ in range(2)][-1]

    if not PROBES.is_dir():
        return {}
    if "aten::native_dropout.out" in runtime._get_operator_names():
        features["dropout_scaling"] = bool((run("dropout.pte") == 2 * values).any())
    if "aten::_native_batch_norm_legit.no_stats_out" in runtime._get_operator_names():
        features["batch_statistics"] = returns(lambda: run("batch_norm.pte"))
    if features.get("batch_statistics"):
        expected = torch.nn.functional.batch_norm(values, None, None, training=True)
        features["cleared_statistics"] = torch.allclose(run("batch_norm.pte"), expected, atol=1e-3)
    return features


def describe_executorch() -> Facts:
    torch = importlib.import_module("torch")  # the runtime links to its libraries
    runtime = importlib.import_module("executorch.extension.pybindings.portable_lib")
    record = source_of("devtools/etrecord/_etrecord.py")
    node = re.search(r"^class Node:\n(.*?)\n\n", source_of("exir/serde/schema.py"), re.S | re.M)
    named_nodes = bool(node and re.search(r"^    name: ", node.group(1), re.M))
    flat_tensor = source_of("extension/flat_tensor/serialize/flat_tensor_schema.py")
    load = getattr(runtime, "_load_program_from_buffer", runtime._load_for_executorch_from_buffer)
    folder = Path(inspect.getfile(runtime)).parent
    libraries = [*folder.glob("*portable_lib*.so"), *folder.parents[1].glob("lib/*xnnpack*.so")]
    code = b"".join(path.read_bytes() for path in libraries)
    nodes, delegate_features = xnnpack_facts(source_of("backends/xnnpack/serialization/schema.fbs"), code)
    features = {
        **delegate_features,
        **kernel_features(torch, runtime),
        "constant_buffer": returns(lambda: load(empty_program())),
        "ptd_tensors": "class TensorMetadata" in flat_tensor,
        "ptd_named_data": bool(flat_tensor) and "class TensorMetadata" not in flat_tensor,
        "etrecord_named_nodes": named_nodes,
        "etrecord_unnamed_nodes": not named_nodes,
        "etrecord_inputs": "representative_inputs" in record,
        "etrecord_pickled_values": "pickle.loads(" in record,
        "etrecord_saved_values": "torch.load(" in record,
    }
    backends = getattr(runtime, "_get_registered_backend_names", None)
    return {
        "release": importlib.import_module("importlib.metadata").version("executorch"),
        "operators": dict.fromkeys(runtime._get_operator_names(), "..."),
        "backends": sorted(backends()) if backends else _backends_named_in(code),
        "xnnpack_nodes": nodes,
        "features": features,
    }


def pir_operators(paddle: Any) -> List[str]:
    """Paddle lists no PIR operators to Python, so their names are read from the strings of its libraries."""
    root = Path(inspect.getfile(paddle)).parent
    names = set()
    for library in [*root.glob("base/libpaddle.*"), *root.glob("libs/*pir*"), *root.glob("libs/*phi*")]:
        with library.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            names.update(re.findall(rb"pd_op\.\w+", content))
    return [name.decode() for name in names]


def has_wide_pooling(paddle: Any) -> bool:
    with paddle.pir_utils.IrGuard(), tempfile.TemporaryDirectory() as folder:
        program = paddle.static.Program()
        with paddle.static.program_guard(program):
            paddle.nn.functional.max_pool2d(paddle.static.data("x", [1, 1, 2, 2]), 2)
        path = Path(folder, "model.json")
        paddle.static.io.save_pir(program, str(path.with_suffix("")))
        operators = json.loads(path.read_text(encoding="utf-8"))["program"]["regions"][0]["blocks"][0]["ops"]
    return any(it["N"] == "strides" and "a_i64" in str(it) for operator in operators for it in operator["A"])


def load_vocabulary_file(paddle: Any) -> None:
    """A program whose one variable is a vocabulary, which is empty and has a file of its own."""
    variable = b"\x0a\x01v\x12\x02\x08\x1b\x18\x01"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "__model__").write_bytes(b"\x0a\x18\x08\x00\x10" + b"\xff" * 9 + b"\x01\x1a\x09" + variable)
        Path(folder, "v").write_bytes(bytes(8))
        config = paddle.inference.Config(folder)
        config.switch_ir_optim(False)
        paddle.inference.create_predictor(config)


def describe_paddle() -> Facts:
    paddle = importlib.import_module("paddle")
    core = importlib.import_module("paddle.base.core" if hasattr(paddle, "base") else "paddle.fluid.core")
    reads_pir = hasattr(core, "deserialize_pir_program")
    if hasattr(core, "get_all_op_names"):
        operators = list(core.get_all_op_names())
    else:  # 1.x lists forward operators and kernels, but not the gradients that have no kernel
        forward = [proto.type for proto in paddle.fluid.framework.get_all_op_protos()]
        operators = [*forward, *core._get_all_register_op_kernels(), *(name + "_grad" for name in forward)]
    features = {"pir": reads_pir, "vocabulary_files": returns(lambda: load_vocabulary_file(paddle))}
    return {
        "release": paddle.__version__,
        "operators": dict.fromkeys(operators + (pir_operators(paddle) if reads_pir else []), "..."),
        "features": {**features, "pir_wide_pooling": has_wide_pooling(paddle)} if reads_pir else features,
    }


DESCRIBE: Dict[str, Tuple[str, Callable[[], Facts]]] = {
    "torch": ("torch", describe_torch),
    "executorch": ("executorch", describe_executorch),
    "paddle": ("paddle", describe_paddle),
}


def describers() -> Dict[str, Tuple[str, Callable[[], Facts]]]:
    """Each framework's module and describing function. A script in `describers` lists its own in `DESCRIBE`."""
    found = dict(DESCRIBE)
    for script in sorted(Path(__file__).with_name("describers").glob("*.py")):
        found.update(runpy.run_path(str(script))["DESCRIBE"])
    return found


def main() -> None:
    known = describers()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--framework", choices=list(known), required=True)
    parser.add_argument("--import", dest="modules", action="append", default=[], help="registers more operators")
    parser.add_argument("--names", type=Path, help="a JSON list of the globals to resolve")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    found = []
    package, describe = known[arguments.framework]
    if importlib.util.find_spec(package):
        for module in arguments.modules:
            importlib.import_module(module)
        facts = {"framework": arguments.framework, **describe()}
        if sys.platform == "win32":
            facts.setdefault("features", {})["windows"] = True
        if arguments.names:
            names = json.loads(arguments.names.read_text(encoding="utf-8"))
            facts.setdefault("imports", {}).update({name: resolves(name) for name in names})
        found.append(facts)
    dump = {"modelindex_runtime": 1, "frameworks": found}
    arguments.output.write_text(json.dumps(dump, sort_keys=True), encoding="utf-8")


if __name__ == "__main__":
    del sys.path[0]  # this folder's modules must not shadow the frameworks
    main()
    os._exit(0)  # frameworks that each bring an OpenMP library can deadlock in their exit handlers
