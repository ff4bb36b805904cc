"""ONNX Runtime and LiteRT, which take and give numpy arrays."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from .wire import Json, RequestError, choose, leaves, litert_package, send

_ONNX_DTYPES = {"float": "float32", "double": "float64"}


class _Runtime:
    def methods(self) -> list[str]:
        return ["main"]

    def describe(self, method: str | None) -> Json:
        return {"method": choose(method, self.methods()), "inputs": self._inputs()}

    def recorded(self, method: str) -> Json:
        return {}

    def run(self, method: str, feeds: dict[str, Json], names: list[str]) -> Json:
        arrays = {name: np.fromfile(it["file"], it["stored"]).reshape(it["shape"]) for name, it in feeds.items()}
        outputs = ((name, np.asarray(value)) for name, value in leaves("output", self._run(arrays)))
        return {
            "outputs": {
                name: send(array.tobytes(), array.dtype.name, array.dtype.name, array.shape)
                for name, array in outputs
                if array.dtype.kind in "biufc"
            }
        }

    def _inputs(self) -> list[Json]:
        raise NotImplementedError

    def _run(self, arrays: dict[str, Any]) -> Any:
        raise NotImplementedError


class Session(_Runtime):
    def __init__(self, path: str, **_: object) -> None:
        runtime = importlib.import_module("onnxruntime")
        self.session = runtime.InferenceSession(path, providers=["CPUExecutionProvider"])

    def _inputs(self) -> list[Json]:
        inputs = []
        for each in self.session.get_inputs():
            dtype = each.type[7:-1] if each.type.startswith("tensor(") else each.type
            shape = [size if isinstance(size, int) else -1 for size in each.shape]
            inputs.append({"name": each.name, "dtype": _ONNX_DTYPES.get(dtype, dtype), "shape": shape})
        return inputs

    def _run(self, arrays: dict[str, Any]) -> Any:
        return self.session.run(None, arrays)


class Interpreter(_Runtime):
    def __init__(self, path: str, **_: object) -> None:
        self.interpreter = importlib.import_module(litert_package() + ".interpreter").Interpreter(model_path=path)
        self.interpreter.allocate_tensors()

    def _details(self) -> dict[str, Json]:
        try:
            return {each["name"] or str(each["index"]): each for each in self.interpreter.get_input_details()}
        except (ImportError, ValueError) as error:
            raise RequestError(f"numpy has no type for one of its inputs: {error}") from None

    def _inputs(self) -> list[Json]:
        return [
            {"name": name, "dtype": np.dtype(each["dtype"]).name, "shape": each["shape"].tolist()}
            for name, each in self._details().items()
        ]

    def _run(self, arrays: dict[str, Any]) -> Any:
        details = self._details()
        for name, array in arrays.items():
            self.interpreter.resize_tensor_input(details[name]["index"], array.shape)
        self.interpreter.allocate_tensors()
        for name, array in arrays.items():
            self.interpreter.set_tensor(details[name]["index"], array)
        self.interpreter.invoke()
        return [self.interpreter.get_tensor(each["index"]) for each in self.interpreter.get_output_details()]
