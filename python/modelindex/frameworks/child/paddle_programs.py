"""Paddle's two kinds of program, and its checkpoints. The parent has laid out a program's files under one prefix."""

from __future__ import annotations

import importlib
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import paddle

from .wire import Json, UnavailableError, send

_BASE = importlib.import_module("paddle.base" if hasattr(paddle, "base") else "paddle.fluid")
_HAS_PIR = hasattr(_BASE.core, "deserialize_pir_program")
_FLUID = not hasattr(paddle, "enable_static")


class Checkpoint:
    def __init__(self, path: str, **_: object) -> None:
        if _FLUID:
            raise UnavailableError(f"paddle {paddle.__version__} has no paddle.load")
        paddle.load(path, return_numpy=True)


class _Program:
    pir = False

    def __init__(self, prefix: str, inference: bool = False, **_: object) -> None:
        if self.pir and not _HAS_PIR:
            raise RuntimeError(f"paddle {paddle.__version__} reads no PIR programs")
        if not _FLUID:
            paddle.enable_static()
        self.scope = _BASE.core.Scope()
        with self.entered():
            self.executor = _BASE.Executor(_BASE.CPUPlace())
            if _FLUID:
                path = Path(prefix)
                self.program = _BASE.io.load_inference_model(
                    str(path.parent), self.executor, path.name + ".pdmodel", path.name + ".pdiparams"
                )[0]
            else:
                self.program = paddle.static.load_inference_model(prefix, self.executor)[0]
            if inference:
                self.leave_training_mode()

    def entered(self) -> ExitStack:
        stack = ExitStack()
        if _HAS_PIR and not self.pir:
            stack.enter_context(paddle.pir_utils.OldIrGuard())
        stack.enter_context(_BASE.scope_guard(self.scope))
        return stack

    def run(self, feeds: dict[str, Json], fetches: list[Any]) -> list[Json | None]:
        with self.entered():
            program, targets = self.fetching(fetches)
            feed = {name: _receive(array) for name, array in feeds.items()}
            return list(map(_send, self.executor.run(program, feed=feed, fetch_list=targets, return_numpy=False)))

    def fetching(self, fetches: list[Any]) -> tuple[Any, list[Any]]:
        """A copy of the program that fetches nothing by itself, and what to ask of it."""
        raise NotImplementedError

    def leave_training_mode(self) -> None:
        raise NotImplementedError


class Protobuf(_Program):
    """A variable is found by its name."""

    def fetching(self, fetches: list[Any]) -> tuple[Any, list[Any]]:
        program = self.program.clone()
        block = program.global_block()
        for index in reversed(range(len(block.ops))):
            if block.ops[index].type in ("feed", "fetch"):
                block._remove_op(index)
        return program, fetches

    def leave_training_mode(self) -> None:
        for op in (op for block in self.program.blocks for op in block.ops):
            if not op.has_attr("op_role"):  # the inference passes drop it, and pruning asks for it
                op._set_attr("op_role", 0)
        self.program = self.program.clone(for_test=True)

    def rewrite(self, prefix: str, feeds: dict[str, Any], fetches: dict[str, Any], pir: bool) -> None:
        if not _HAS_PIR:
            raise UnavailableError(
                f"paddle {paddle.__version__} cannot write the current layout: that takes 3.0 or later"
            )
        with self.entered():
            pruned = self.fetching([])[0]._prune_with_input(list(feeds), list(fetches))
            read = {name for block in pruned.blocks for op in block.ops for name in op.input_arg_names}
            feeds = {name: place for name, place in feeds.items() if name in read}
            inputs, outputs = (list(map(self.program.global_block().var, names)) for names in (feeds, fetches))
            for variable in inputs:
                variable.desc.set_need_check_feed(True)
            program = paddle.static.normalize_program(self.program, inputs, outputs)
            if not pir:
                Path(prefix + ".pdmodel").write_bytes(program.desc.serialize_to_string())
                paddle.static.save_vars(
                    self.executor, str(Path(prefix).parent), program, None, paddle.static.io.is_persistable,
                    Path(prefix).name + ".pdiparams",
                )  # fmt: skip
                return
        with _BASE.scope_guard(self.scope):
            translated = paddle.pir.translate_to_pir(program.desc)
            ops = translated.global_block().ops
            fed = {op.attrs()["name"]: op.result(0) for op in ops if op.name() in ("pd_op.feed", "pd_op.data")}
            fetched = {op.attrs()["name"]: op.operand_source(0) for op in ops if op.name() == "pd_op.fetch"}
            _save_pir(
                translated, prefix, {name: fed[name] for name in feeds}, {name: fetched[name] for name in fetches}
            )


class Pir(_Program):
    """A value is found by its place: an operator's index in the main block, and the result's index."""

    pir = True

    def __init__(self, prefix: str, unaided: bool = False, **options: Any) -> None:
        super().__init__(prefix, **options)
        parameters = [op.result(0) for op in self.program.global_block().ops if op.name() == "builtin.parameter"]
        # A program that was saved as not trainable marks nothing as stored, so Paddle loads none of its weights.
        if parameters and not unaided and not any(value.persistable for value in parameters):
            for value in parameters:
                value.persistable = True
            with self.entered():
                tools, path = importlib.import_module("paddle.static.pir_io"), Path(prefix + ".pdiparams")
                tools.load_vars_pir(self.executor, str(path.parent), self.program, filename=path.name)

    def fetching(self, fetches: list[Any]) -> tuple[Any, list[Any]]:
        program = self.program.clone()
        targets = _values(program, fetches)
        _remove_fetches(program)
        return program, targets

    def leave_training_mode(self) -> None:
        for op in _all_operators(self.program.global_block()):
            if op.has_attr("is_test"):
                op.set_bool_attr("is_test", True)

    def rewrite(self, prefix: str, feeds: dict[str, Any], fetches: dict[str, Any], pir: bool) -> None:
        with self.entered():
            program = self.program.clone()
            inputs, outputs = (
                dict(zip(places, _values(program, list(places.values())))) for places in (feeds, fetches)
            )
            _save_pir(program, prefix, inputs, outputs)


def _save_pir(program: Any, prefix: str, feeds: dict[str, Any], fetches: dict[str, Any]) -> None:
    """Not by `save_inference_model`, which renames the ports and keeps what comes before an inner feed."""
    tools = importlib.import_module("paddle.static.pir_io")
    _remove_fetches(program)
    block = program.global_block()
    first = block.ops[0]
    with paddle.static.program_guard(program):
        for name, old in feeds.items():
            new = paddle._pir_ops.data(name, old.shape, old.dtype, _BASE.core.Place())
            new.get_defining_op().move_before(first)
            old.replace_all_uses_with(new)
        tools.pir_prune_with_input(program, [], list(fetches.values()))
        tools.append_pir_fetch_ops(program, [(value, name) for name, value in fetches.items()])
    version = [1] if paddle.__version__.startswith("3.0.") else []  # later releases know their own
    _BASE.core.serialize_pir_program(program, prefix + ".json", *version)
    tools.save_vars_pir(
        dirname=str(Path(prefix).parent), main_program=program, filename=Path(prefix).name + ".pdiparams"
    )


def _values(program: Any, places: list[Any]) -> list[Any]:
    ops = program.global_block().ops
    return [ops[op].result(result) for op, result in places]


def _remove_fetches(program: Any) -> None:
    block = program.global_block()
    for op in block.ops:
        if op.name() == "pd_op.fetch":
            block.remove_op(op)


def _all_operators(block: Any) -> list[Any]:
    return [*block.ops, *(inner for op in block.ops for body in op.blocks() for inner in _all_operators(body))]


def _receive(array: Json) -> Any:
    values = np.fromfile(array["file"], array["stored"]).reshape(array["shape"])
    if array["dtype"] == "bfloat16":  # Paddle takes its bits as uint16
        values = (values.view(np.uint32) >> 16).astype(np.uint16)
    return _BASE.create_lod_tensor(values, array["lod"], _BASE.CPUPlace()) if array["lod"] else values


def _send(tensor: Any) -> Json | None:
    """None for a variable that its operator left empty."""
    if not tensor._is_initialized():
        return None
    values = np.array(tensor)
    dtype = str(values.dtype)
    if dtype == "uint16":
        dtype, values = "bfloat16", np.asarray(values.astype(np.uint32) << 16, np.uint32).view(np.float32)
    return send(values.tobytes(), str(values.dtype), dtype, values.shape)
