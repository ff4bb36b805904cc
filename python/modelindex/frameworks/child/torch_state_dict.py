"""A checkpoint reduced to tensors, numbers, strings and plain containers, which `weights_only=True` loads."""

from __future__ import annotations

import enum
import pathlib
import pickle
import types
from _compat_pickle import IMPORT_MAPPING
from collections import Counter, OrderedDict, deque
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from .torch_values import send_values
from .wire import Json, RequestError, leaves

_LARGEST_INTEGER = 1 << 2000  # beyond it, pickle writes an opcode that the restricted loader lacks


class Stand(torch.nn.Module):  # type: ignore[misc]
    """Takes the place of a class or function that is not imported, and keeps what it is given."""

    def __new__(cls, *arguments: object, **_: object) -> Any:
        self = object.__new__(cls)
        self.__dict__.update(_given=list(arguments), _filled={})
        return self

    def __init__(self, *_: object, **__: object) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict) and "_modules" in state:
            super().__setstate__(state)
        else:
            self._filled.update(state if isinstance(state, dict) else {"state": state})

    def __setitem__(self, key: object, value: object) -> None:
        self._filled[key] = value

    def extend(self, items: list[object]) -> None:
        self._given.extend(items)

    def append(self, item: object) -> None:
        self._given.append(item)


def _ordinary_tensor(rebuild: Any, kind: type, arguments: tuple[object, ...], attributes: object) -> Any:
    if any(isinstance(leaf, torch.Tensor) for _, leaf in leaves("", attributes)):
        raise RequestError(f"it holds a {kind.__name__} with tensors as attributes, which a state dict would lose")
    return rebuild(*arguments)


def _pickle_module(standing_in: list[str]) -> Any:
    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if module in ("pathlib", "pathlib._local") and name in ("WindowsPath", "PosixPath"):
                return getattr(pathlib, "Pure" + name)
            if name in ("_rebuild_wrapper_subclass", "_rebuild_njt"):
                raise RequestError("it holds a tensor subclass that has no form as an ordinary tensor")
            if name in ("_rebuild_from_type", "_rebuild_from_type_v2"):
                return _ordinary_tensor
            if f"{module}.{name}" in standing_in:
                return type(name, (Stand,), {"__module__": IMPORT_MAPPING.get(module, module)})
            return super().find_class(module, name)

    def load(file: Any, **options: Any) -> Any:
        return Unpickler(file, **options).load()

    return types.SimpleNamespace(__name__="pickle", Unpickler=Unpickler, load=load)


class StateDict:
    def __init__(self, path: str, standing_in: list[str], **_: object) -> None:
        self._changed: set[str] = set()
        self._done: dict[int, tuple[object, object]] = {}
        with Path(path).open("rb") as file:
            loaded = torch.load(file, "cpu", _pickle_module(standing_in), weights_only=False, encoding="latin1")
        self._content = self._plain(loaded)

    def tensors(self) -> dict[str, Json]:
        return send_values("", self._content)

    def rewrite(self, output: str) -> list[str]:
        """Gives the types that became plain values."""
        torch.save(self._content, output)
        return sorted(self._changed)

    def _plain(self, value: Any) -> Any:
        """A reference back to an object that holds this one, such as its parent, becomes None."""
        if id(value) not in self._done:
            self._done[id(value)] = value, None  # the value is kept, so that its id is not used again
            self._done[id(value)] = value, self._converted(value)
        return self._done[id(value)][1]

    def _converted(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, float, str) or (kind is int and abs(value) < _LARGEST_INTEGER):
            return value
        if kind in (torch.Tensor, torch.nn.Parameter, torch.Size, torch.dtype, torch.device) or (
            kind is bytes and value
        ):
            return value
        if kind in (list, tuple):
            return kind(map(self._plain, value))
        if kind in (dict, OrderedDict, Counter):
            plain: Any = kind({self._plain(key): self._plain(item) for key, item in value.items()})
            if hasattr(value, "_metadata"):  # the versions of a state dict's modules
                plain._metadata = self._plain(value._metadata)
            return plain
        self._changed.add(f"{kind.__module__}.{kind.__name__}")
        return self._plain(_content_of(value))


def _content_of(value: Any) -> Any:
    """One step closer to plain values."""
    if isinstance(value, Stand) and "_modules" not in vars(value):
        given = value._given[0] if len(value._given) == 1 else value._given
        return {**value._filled, "arguments": given} if value._filled and value._given else value._filled or given
    if isinstance(value, torch.Tensor):
        raise RequestError(f"it holds a {type(value).__name__}, which has no form as an ordinary tensor")
    if isinstance(value, type) or (callable(value) and hasattr(value, "__qualname__")):
        return f"{value.__module__}.{value.__qualname__}"
    if hasattr(value, "state_dict"):
        return value.state_dict()
    if isinstance(value, enum.Enum):
        return value.value
    if type(value).__module__.startswith("numpy") and hasattr(value, "tolist"):
        fits = value.ndim and value.dtype.kind in "biufc" and hasattr(torch, value.dtype.name)
        return torch.from_numpy(value.astype(value.dtype.newbyteorder("="))) if fits else value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, (list, tuple, set, frozenset, deque, range, bytes, bytearray)):
        return list(value)
    if type(value).__name__ == "ScriptObject":
        raise RequestError("it holds packed quantized weights, which have no form as ordinary tensors")
    if isinstance(value, (str, pathlib.PurePath)) or not hasattr(value, "__dict__"):
        return "".join(str(value))
    return vars(value)
