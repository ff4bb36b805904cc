"""A .pte in the ExecuTorch runtime's Python bindings."""

from __future__ import annotations

import importlib
from pathlib import Path

from .torch_values import receive_tensor, send_values
from .wire import Json, UnavailableError, choose


class Program:
    def __init__(self, path: str, data_files: list[str], arguments: Json, bundled: bool, **_: object) -> None:
        try:
            runtime = importlib.import_module("executorch.extension.pybindings.portable_lib")
        except ImportError as error:
            raise UnavailableError(
                f"the ExecuTorch runtime cannot be imported (it needs the torch that it was built for): {error}"
            ) from None
        if len(data_files) > 1:
            raise UnavailableError("the runtime's Python bindings take one .ptd, and this program needs several")
        self.arguments = arguments
        data = {"data_path": data_files[0]} if data_files else {}
        if bundled:
            self.bundle = runtime._load_bundled_program_from_buffer(Path(path).read_bytes())
            self.module = runtime._load_for_executorch_from_bundled_program(self.bundle, **data)
        else:
            self.module = runtime._load_for_executorch(path, **data)
        if not importlib.import_module("importlib.metadata").version("executorch").startswith("0."):
            for method in self.methods():
                self._prepare(method)

    def methods(self) -> list[str]:
        return sorted(self.module.method_names())

    def describe(self, method: str | None) -> Json:
        method = choose(method, self.methods())
        return {"method": method, "inputs": [each for each in self.arguments[method] if isinstance(each, dict)]}

    def run(self, method: str, feeds: dict[str, Json], names: list[str]) -> Json:
        arguments = [
            receive_tensor(feeds[each["name"]]) if isinstance(each, dict) else each for each in self.arguments[method]
        ]
        return {"outputs": send_values("output", self.module.run_method(method, arguments))}

    def _prepare(self, method: str) -> None:
        """From 1.0, kernels and backends are looked up on a method's first use. With no inputs set, it stops there."""
        try:
            self.module.plan_execute(method)
        except RuntimeError as error:
            if "'load'" in str(error):
                raise RuntimeError(f"its method {method} does not load (error {str(error).split()[-1]})") from None
