"""Exported programs, from a .pt2 or an ETRecord, run node by node."""

from __future__ import annotations

import importlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from .torch_values import dtype_name, receive_tensor, send_values
from .wire import Json, UnavailableError, choose, leaves


class Exported:
    programs: dict[str, Any]

    def methods(self) -> list[str]:
        return list(self.programs)

    def describe(self, method: str | None) -> Json:
        method = choose(method, self.methods())
        program = self.programs[method]
        fed = _fed(program)
        variables = [
            {
                "name": node.name,
                "operator": _operator(node),
                "output": node.name in _outputs(program),
                **_declared(node),
            }
            for node in program.graph.nodes
            if node.op == "call_function" and _declared(node)
        ]
        inputs = [{"name": node.name, **_declared(node)} for node in program.graph.nodes if node.name in fed]
        return {"method": method, "inputs": inputs, "variables": variables}

    def recorded(self, method: str) -> Json:
        return self._as_feeds(method, self.programs[method].example_inputs)

    def run(self, method: str, feeds: dict[str, Json], names: list[str]) -> Json:
        program = self.programs[method]
        wanted, values = set(names), {}

        class Recorder(torch.fx.Interpreter):  # type: ignore[misc]
            def run_node(self, node: Any) -> Any:
                result = super().run_node(node)
                if node.name in wanted:
                    values.update(send_values(node.name, result))
                return result

        placeholders = [node for node in program.graph.nodes if node.op == "placeholder"]
        specs = program.graph_signature.input_specs
        arguments = [_argument(program, spec, node, feeds) for spec, node in zip(specs, placeholders)]
        torch.manual_seed(0)
        with torch.no_grad():
            results = Recorder(program.graph_module).run(*arguments, enable_io_processing=False)
        outputs: dict[str, Json] = {}
        for position, (spec, result) in enumerate(zip(program.graph_signature.output_specs, results)):
            if spec.kind.name == "USER_OUTPUT":
                name = getattr(spec.arg, "name", "")
                outputs.update(send_values(name if name and name not in outputs else f"output.{position}", result))
        return {"outputs": outputs, "values": values}

    def _as_feeds(self, method: str, inputs: object) -> Json:
        specs = [spec for spec in self.programs[method].graph_signature.input_specs if spec.kind.name == "USER_INPUT"]
        named = {getattr(spec.arg, "name", ""): value for spec, (_, value) in zip(specs, leaves("", inputs))}
        return {"inputs": send_values("", {name: named.get(name) for name in _fed(self.programs[method])})}


class Pt2(Exported):
    def __init__(self, path: str, graphs: list[str], **_: object) -> None:
        if not hasattr(getattr(torch, "export", None), "load"):
            raise UnavailableError(f"torch {torch.__version__} has no torch.export.load")
        _register_quantized_operators()
        with Path(path).open("rb") as file:
            if graphs == ["model"]:
                self.programs = {"model": torch.export.load(file)}
            else:
                archives = importlib.import_module("torch.export.pt2_archive._package")
                self.programs = dict(archives.load_pt2(file).exported_programs)


class Record(Exported):
    def __init__(self, path: str, **_: object) -> None:
        try:
            records = importlib.import_module("executorch.devtools.etrecord")
        except ImportError as error:
            raise UnavailableError(f"executorch.devtools cannot be imported: {error}") from None
        _register_quantized_operators()
        self.record = records.parse_etrecord(path)
        edge = self.record.edge_dialect_program
        self.programs = dict(edge) if isinstance(edge, dict) else {"forward": edge} if edge else {}
        self.programs.update(self.record.graph_map or {})
        if getattr(self.record, "exported_program", None):
            self.programs["exported_program"] = self.record.exported_program

    def recorded(self, method: str) -> Json:
        """The reference outputs belong to the representative inputs, which are those of `forward`."""
        inputs = getattr(self.record, "_representative_inputs", None)
        if inputs is None or method not in ("forward", "exported_program"):
            return super().recorded(method)
        cases = (self.record._reference_outputs or {}).get("forward")
        return {**self._as_feeds(method, inputs), "outputs": send_values("output", cases[0]) if cases else {}}


def _register_quantized_operators() -> None:
    with suppress(ImportError):
        importlib.import_module("torch.ao.quantization.fx._decomposed")


def _fed(program: Any) -> list[str]:
    """The inputs that export has not fixed to a constant."""
    specs = program.graph_signature.input_specs
    return [spec.arg.name for spec in specs if spec.kind.name == "USER_INPUT" and not hasattr(spec.arg, "value")]


def _outputs(program: Any) -> tuple[object, ...]:
    return tuple(program.graph_signature.user_outputs)


def _argument(program: Any, spec: Any, node: Any, feeds: dict[str, Json]) -> Any:
    if hasattr(spec.arg, "value"):
        return spec.arg.value
    if spec.kind.name == "USER_INPUT":
        tensor = receive_tensor(feeds[spec.arg.name])
        return tensor if isinstance(node.meta.get("val"), torch.Tensor) else tensor.item()
    if spec.kind.name == "TOKEN":
        return torch.empty(0)
    stored = program.state_dict[spec.target] if spec.target in program.state_dict else program.constants[spec.target]
    return stored.clone() if spec.kind.name == "BUFFER" else stored  # a run may change a buffer


def _declared(node: Any) -> Json:
    """Nothing for a tuple, whose items are nodes of their own."""
    value = node.meta.get("val")
    if isinstance(value, torch.Tensor):
        return {
            "dtype": dtype_name(value.dtype),
            "shape": [size if isinstance(size, int) else -1 for size in value.shape],
        }
    return {"dtype": "int64", "shape": []} if isinstance(value, torch.SymInt) else {}


def _operator(node: Any) -> str:
    name = str(getattr(node.target, "__name__", node.target))
    if name == "getitem":
        return _operator(node.args[0])
    return str(node.target) if isinstance(node.target, torch._ops.OpOverload) else name
