"""TorchScript, in the full interpreter and in the lite one."""

from __future__ import annotations

import importlib
import shutil
from contextlib import suppress
from typing import Any

import torch

from .torch_values import receive_tensor, send_values
from .wire import Json, RequestError, UnavailableError, choose

_SCALARS = {"int": "int64", "float": "float64", "bool": "bool", "number": "float64", "Scalar": "float64"}
_TENSOR_LISTS = ("List[Tensor]", "Tensor[]")
_TENSORS = ("Tensor", "Optional[Tensor]", "Tensor?", *_TENSOR_LISTS)
_BUNDLING_METHODS = (
    "get_all_bundled_inputs", "get_num_bundled_inputs", "get_bundled_inputs", "run_on_bundled_input",
    "_generate_bundled", "_inflate_helper_for_",
)  # fmt: skip
_OWN_METHODS = ("__", *_BUNDLING_METHODS)
_HOST_ENGINE = torch.backends.quantized.engine


class Script:
    def __init__(self, path: str, inference: bool = False, mobile: bool = False, **_: object) -> None:
        """Phones run quantized operators in qnnpack. x86's engine gives other values, and saves each weight twice."""
        self.path, self.inference = path, inference
        self._module: Any = None
        if mobile and "qnnpack" in torch.backends.quantized.supported_engines:
            self._engine = "qnnpack"
            with suppress(RuntimeError):  # it lacks some operators, such as the float16 linear
                self.check()
                return
        self._engine = _HOST_ENGINE
        self.check()

    def _use_engine(self) -> None:
        """The setting is global, and another model may have changed it."""
        torch.backends.quantized.engine = self._engine

    def check(self) -> None:
        self.module()

    def module(self) -> Any:
        self._use_engine()
        if self._module is None:
            self._module = torch.jit.load(self.path, map_location="cpu")
            if self.inference and hasattr(self._module, "training"):
                self._module.eval()
        return self._module

    def methods(self) -> list[str]:
        return [name for name in self.module()._c._method_names() if not name.startswith(_OWN_METHODS)]

    def describe(self, method: str | None) -> Json:
        method = choose(method, self.methods())
        inputs: list[Json] = []
        for name, kind in self._arguments(method):
            if kind not in (*_TENSORS, *_SCALARS):
                raise RequestError(f"its input {name} is a {kind}, and only tensors and numbers can be fed")
            inputs.append({"name": name, "dtype": _SCALARS.get(kind), "shape": [] if kind in _SCALARS else None})
        graph = self._graph(method)  # its values die with it
        variables = [{"name": name, "operator": value.node().kind()} for name, value in _computed(graph)]
        return {"method": method, "inputs": inputs, "variables": variables}

    def recorded(self, method: str) -> Json:
        """The first of the inputs that `torch.utils.bundled_inputs` put in."""
        getters = [f"get_all_bundled_inputs_for_{method}", *["get_all_bundled_inputs"] * (method == "forward")]
        cases = next((getattr(self.module(), name)() for name in getters if hasattr(self.module(), name)), None)
        names = [name for name, _ in self._arguments(method)]
        return {"inputs": send_values("", dict(zip(names, cases[0]))) if cases else {}}

    def has_bundled_inputs(self) -> bool:
        return any(name.startswith(_BUNDLING_METHODS) for name in self.module()._c._method_names())

    def run(self, method: str, feeds: dict[str, Json], names: list[str]) -> Json:
        arguments = [_argument(receive_tensor(feeds[name]), kind) for name, kind in self._arguments(method)]
        torch.manual_seed(0)
        with torch.no_grad(), torch.jit.optimized_execution(False):
            if not names:
                return {"outputs": send_values("output", self.call(method, arguments))}
            output, *values = self._tapped(method, names)(self.module()._c, *arguments)
        return {"outputs": send_values("output", output), "values": send_values("", dict(zip(names, values)))}

    def call(self, method: str, arguments: list[Any]) -> Any:
        return self.module()._c._get_method(method)(*arguments)

    def tensors(self) -> dict[str, Json]:
        return send_values("", dict(self.module().state_dict()))

    def rewrite(
        self,
        output: str,
        optimize: bool,
        without: list[str],
        freeze: bool,
        strip_inputs: bool,
        lite: bool,
        flatbuffer: bool,
        extra_files: list[str],
    ) -> None:
        """`without` names the optimizer's passes to leave out."""
        self._use_engine()
        extras: dict[str, Any] = dict.fromkeys(extra_files, "")
        # A flatbuffer's tensors lie in memory that this module owns, so it must outlive its clones.
        loaded = torch.jit.load(self.path, map_location="cpu", _extra_files=extras)
        module = _without_bundled_inputs(loaded) if strip_inputs else loaded
        if optimize:
            if not hasattr(torch.ops.prepacked, "linear_clamp_run"):
                raise UnavailableError(
                    f"torch {torch.__version__} is built without XNNPACK, which optimize_for_mobile needs:"
                    " name a Python with a torch that has it, such as 1.13 or 2.10, with --python"
                )
            kept = [name for name in module._c._method_names() if name != "forward" and not name.startswith("__")]
            optimizer = importlib.import_module("torch.utils.mobile_optimizer")
            module = torch.jit.freeze(module.eval(), kept) if freeze and hasattr(module, "training") else module.eval()
            blocked = {getattr(optimizer.MobileOptimizerType, name) for name in without}
            module = optimizer.optimize_for_mobile(module, blocked, kept)
        if lite:
            encoding = {"_use_flatbuffer": True} if flatbuffer else {}  # an argument that early releases lack
            module._save_for_lite_interpreter(output, _extra_files=extras, **encoding)
        else:
            torch.jit.save(module, output, _extra_files=extras)

    def copy(self, output: str) -> None:
        shutil.copyfile(self.path, output)

    def backport(self, source: str, output: str, version: int) -> None:
        backport = getattr(torch._C, "_backport_for_mobile", None)
        if backport is None:
            raise UnavailableError(f"torch {torch.__version__} cannot backport: that takes 1.9 or later")
        self._use_engine()
        if not backport(source, output, version):
            raise RequestError(f"torch {torch.__version__} cannot backport it to bytecode {version}")

    def _arguments(self, method: str) -> list[tuple[str, str]]:
        """Names and types, up to the first that has a default."""
        arguments = self.module()._c._get_method(method).schema.arguments[1:]
        return [(argument.name, str(argument.type)) for argument in arguments if not _has_default(argument)]

    def _graph(self, method: str) -> Any:
        compiled = self.module()._c._get_method(method)
        return compiled.inlined_graph if hasattr(compiled, "inlined_graph") else compiled.graph.copy()

    def _tapped(self, method: str, names: list[str]) -> Any:
        """The method as a function that also returns copies of the named values, made before any `relu_` runs."""
        graph = self._graph(method)
        if not hasattr(graph, "eraseOutput"):
            raise UnavailableError(f"torch {torch.__version__} shows only a script's outputs: use 1.13 or later")
        computed = dict(_computed(graph))
        none = graph.prependNode(graph.create("prim::Constant", [])).output()
        none.setType(torch._C.NoneType.get())
        results = list(graph.outputs())
        for name in names:
            results.append(
                graph.create("aten::clone", [computed[name], none]).insertAfter(computed[name].node()).output()
            )
        together = graph.appendNode(graph.create("prim::TupleConstruct", results)).output()
        together.setType(torch._C.TupleType([result.type() for result in results]))
        graph.eraseOutput(0)
        graph.registerOutput(together)
        function = torch._C._create_function_from_graph(method, graph)
        defaults = [a.default_value for a in self.module()._c._get_method(method).schema.arguments if _has_default(a)]
        return lambda *arguments: function(*arguments, *defaults)


class Lite(Script):
    """Outputs come from the lite interpreter. Signatures and inner values need the TorchScript in the same file."""

    def check(self) -> None:
        if not hasattr(torch._C, "_load_for_lite_interpreter"):
            raise UnavailableError(f"torch {torch.__version__} has no lite interpreter for Python")
        self._use_engine()
        self.lite = torch._C._load_for_lite_interpreter(self.path, None)

    def methods(self) -> list[str]:
        return [name for name in super().methods() if self.lite.find_method(name)]

    def call(self, method: str, arguments: list[Any]) -> Any:
        self._use_engine()
        return self.lite.run_method(method, tuple(arguments))


def _without_bundled_inputs(module: Any) -> Any:
    """By the call with which `torch.utils.bundled_inputs` replaces them."""
    clone = getattr(torch._C, "_hack_do_not_use_clone_module_with_class", None)
    if clone is None:
        raise UnavailableError(f"torch {torch.__version__} cannot remove bundled inputs: use 1.13 or later")
    methods = module._c._method_names()
    attributes = ["_bundled_inputs_deflated", *(f"_bundled_inputs_deflated_{name}" for name in methods)]
    dropped = [name for name in methods if name.startswith(_BUNDLING_METHODS)]
    return torch.jit._recursive.wrap_cpp_module(clone(module._c, dropped, attributes))


def _computed(graph: Any) -> list[tuple[str, Any]]:
    """The tensors that a graph computes outside the bodies of branches and loops."""
    nodes = [
        node for node in graph.nodes() if node.kind() not in ("prim::GetAttr", "prim::Constant", "prim::Uninitialized")
    ]
    return [
        ("%" + value.debugName(), value)
        for node in nodes
        for value in node.outputs()
        if value.type().kind() == "TensorType"
    ]


def _has_default(argument: Any) -> bool:
    if hasattr(argument, "has_default_value"):
        return bool(argument.has_default_value())
    return argument.default_value is not None


def _argument(tensor: Any, kind: str) -> Any:
    return tensor.item() if kind in _SCALARS else [tensor] if kind in _TENSOR_LISTS else tensor
