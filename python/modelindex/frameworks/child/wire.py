"""What crosses to the parent. An array's bytes go through a file in the child's folder."""

from __future__ import annotations

from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Any, Dict, Iterator, Sequence

Json = Dict[str, Any]

_numbers = count()


class UnavailableError(Exception):
    """This build of the framework lacks what is needed, which says nothing about the model."""


class RequestError(Exception):
    """The model cannot do what the user asked of it."""


def send(data: bytes, stored: str, dtype: str, shape: Sequence[int]) -> Json:
    """`stored` is the numpy type of the bytes, which is wider than `dtype` where numpy has no such type."""
    file = Path(f"value-{next(_numbers)}").absolute()
    file.write_bytes(data)
    return {"file": str(file), "stored": stored, "dtype": dtype, "shape": list(shape)}


def litert_package() -> str:
    """LiteRT is the new name of tflite-runtime."""
    return "ai_edge_litert" if find_spec("ai_edge_litert") else "tflite_runtime"


def leaves(name: str, value: object) -> Iterator[tuple[str, Any]]:
    """What nested lists, tuples and dicts hold, under names such as `output.0.boxes`."""
    if isinstance(value, (dict, list, tuple)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(f"{name}.{key}" if name else str(key), item)
    else:
        yield name, value


def choose(method: str | None, methods: Sequence[str]) -> str:
    """The method that was named, or else the only or the usual one."""
    usual = [name for name in methods if name in ("forward", "model") or len(methods) == 1]
    if method in methods or (method is None and usual):
        return method or usual[0]
    problem = f"it has no method {method}" if method else "name one of its methods with --method"
    raise RequestError(f"{problem}; it has: {', '.join(methods) or 'none'}")
