"""Offer models to real releases, and write what each did as a truth file for runtime_agreement.py.

    python bench/runtime_truth.py FOLDER FRAMEWORK PYTHON... > FOLDER/truth.jsonl

The loaders' errors go to stderr. This loads the models for real, which runs code from them: use it only on files
that you trust. It needs Linux. The file runs again in each PYTHON, which may be 3.7, to do the loading.
"""

import importlib
import inspect
import json
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

TORCHSCRIPT = ("torchscript", "torch_lite", "torch_lite_flatbuffer")
DEADLINE_SECONDS = 60
SKIPPED = "skipped"


def torch_loaders():
    import torch

    trusting = {"weights_only": False} if "weights_only" in inspect.signature(torch.load).parameters else {}
    loaders = {
        "jit_load": (TORCHSCRIPT, lambda path: torch.jit.load(path, "cpu")),
        "torch_load": (("torch_checkpoint", "torch_legacy"), lambda path: torch.load(path, "cpu", **trusting)),
        "torch.export.load": (("torch_export",), lambda path: torch.export.load(path)),
    }
    if hasattr(torch._C, "_load_for_lite_interpreter"):
        loaders["lite_load"] = (TORCHSCRIPT, lambda path: torch._C._load_for_lite_interpreter(path, None))
    if hasattr(torch, "export"):
        importlib.import_module("torch._export.serde.serialize")  # once, not in every child
        importlib.import_module("torch.ao.quantization.fx._decomposed")
    return torch.__version__, loaders


def default_load():
    """With nothing imported but torch, since imports widen what its restricted loader allows."""
    import torch

    return torch.__version__, {"torch.load": (("torch_checkpoint", "torch_legacy"), torch.load)}


def sklearn_loaders():
    import joblib
    import numpy
    import sklearn.ensemble  # once, not in every child

    return f"{sklearn.__version__},numpy=={numpy.__version__}", {"joblib.load": (("pickle",), joblib.load)}


def numpy_loaders():
    import numpy

    return numpy.__version__, {"pickle.load": (("pickle",), lambda path: pickle.loads(Path(path).read_bytes()))}


def executorch_loaders():
    torch = importlib.import_module("torch")
    runtime = importlib.import_module("executorch.extension.pybindings.portable_lib")
    records = importlib.import_module("executorch.devtools.etrecord")

    def load_program(path):
        data = Path(path).with_suffix(".ptd")
        if not data.exists():
            if hasattr(runtime, "_load_program"):
                program = runtime._load_program(path)
                return [program.load_method(program.get_method_name(index)) for index in range(program.num_methods())]
            return runtime._load_for_executorch(path)
        if "data_path" not in runtime._load_for_executorch.__doc__:
            return SKIPPED  # before 1.0, Python has no way to pass a data file
        # External weights are looked up only when a method runs.
        module = runtime._load_for_executorch(path, data_path=str(data))
        inputs = module.method_meta("forward")
        return module.forward([torch.ones(inputs.input_tensor_meta(i).sizes()) for i in range(inputs.num_inputs())])

    loaders = {
        "runtime": (("executorch_pte",), load_program),
        "parse_etrecord": (("etrecord",), records.parse_etrecord),
    }
    return importlib.import_module("importlib.metadata").version("executorch"), loaders


def paddle_loaders():
    import paddle

    def load(path):
        """The predictor is what serves a model, and it checks the operators, which loading a program does not."""
        inference = getattr(paddle, "inference", None) or paddle.fluid.core
        configure = getattr(inference, "Config", None) or inference.AnalysisConfig
        create = getattr(inference, "create_predictor", None) or inference.create_paddle_predictor
        program = Path(path)
        names = (program.stem + ".pdiparams", "__params__", "params")
        params = next((program.with_name(name) for name in names if program.with_name(name).exists()), None)
        if not params and program.name != "__model__":
            return SKIPPED  # the predictor cannot be pointed at this layout
        config = configure(path, str(params)) if params else configure(str(program.parent))
        config.switch_ir_optim(False)
        create(config)

    return paddle.__version__, {"paddle_load": (("paddle_program", "paddle_pir"), load)}


def onnxruntime_loaders():
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    load = partial(onnxruntime.InferenceSession, sess_options=options, providers=["CPUExecutionProvider"])
    return onnxruntime.__version__, {"InferenceSession": (("onnx", "ort"), load)}


def litert_loaders(package, name):
    interpreter = importlib.import_module(f"{package}.interpreter").Interpreter
    loaders = {f"{name}.Interpreter": (("tflite",), lambda path: interpreter(path).allocate_tensors())}
    return importlib.import_module(package).__version__, loaders


FRAMEWORKS = {
    "torch": torch_loaders,
    "torch.load": default_load,
    "scikit-learn": sklearn_loaders,
    "numpy": numpy_loaders,
    "executorch": executorch_loaders,
    "paddle": paddle_loaders,
    "onnxruntime": onnxruntime_loaders,
    "litert": partial(litert_loaders, "ai_edge_litert", "litert"),
    "tflite-runtime": partial(litert_loaders, "tflite_runtime", "tflite_runtime"),
}


def outcome(load, path):
    """In a process of its own, since loaders crash."""
    reader, writer = os.pipe()
    if os.fork() == 0:
        signal.alarm(DEADLINE_SECONDS)
        try:
            os.write(writer, SKIPPED.encode() if load(path) is SKIPPED else b"ok")
        except Exception as error:
            os.write(writer, ascii(error)[:4000].encode())
        os._exit(0)
    os.close(writer)
    os.wait()
    with os.fdopen(reader) as pipe:
        return pipe.read() or "crashed"


def load_all(framework, exchange):
    release, loaders = FRAMEWORKS[framework]()
    models = json.loads(exchange.read_text())
    results = [
        (path, function, str(release), outcome(load, path))
        for function, (formats, load) in loaders.items()
        for path, format in models
        if format in formats
    ]
    exchange.write_text(json.dumps([result for result in results if result[-1] != SKIPPED]))
    os._exit(0)


def main(folder, framework, *pythons):
    from modelindex.crawler.ad_hoc import connect_paths

    models = connect_paths(folder).execute("SELECT path, format FROM artifacts WHERE status = 'ok'").fetchall()
    truth = {}
    for python in pythons:
        with tempfile.TemporaryDirectory() as scratch:
            exchange = Path(scratch, "exchange.json")
            exchange.write_text(json.dumps(models))
            subprocess.run([python, __file__, "--load", framework, exchange], check=True, stdout=sys.stderr)
            for path, function, release, result in json.loads(exchange.read_text()):
                series = re.sub(r"(\d+\.\d+)[^,]*", r"\1", release)
                truth.setdefault(path, {}).setdefault(function, {})[series] = result == "ok"
                if result != "ok":
                    print(f"{function} {release} {path}: {result}", file=sys.stderr)
    for path, extra in sorted(truth.items()):
        relative = Path(path).relative_to(Path(folder).absolute().parent).as_posix()
        print(json.dumps({"path": relative, "extra": extra}, separators=(",", ":")))


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    elif sys.argv[1] == "--load":
        load_all(sys.argv[2], Path(sys.argv[3]))
    else:
        main(*sys.argv[1:])
