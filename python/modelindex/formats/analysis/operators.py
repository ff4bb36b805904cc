"""Operators and their arguments, whichever format spells them."""

from functools import lru_cache
from typing import Any

from modelindex.formats.graph import Node


@lru_cache(maxsize=4096)
def family(operator: str) -> str:
    """Without overload or in-place mark: `aten.addmm` for `aten::addmm.out`, and `conv2d` for `pd_op.conv2d`."""
    name = operator.removeprefix("executorch.exir.dialects.backend.ops.").removeprefix("com.microsoft.")
    return ".".join(name.removeprefix("pd_op.").replace("::", ".").split(".")[:2]).removesuffix("_")


def argument(node: Node, position: int | None, *names: str) -> Any:
    """By one of its names, or by position where the file gives no names. None if it is left out."""
    for place, (name, value) in enumerate(node.arguments):
        if name in names or (place == position and (not name or name.isdecimal())):
            return value
    return None


def operand(node: Node, position: int, *names: str) -> Any:
    """The same for a tensor, which Paddle passes in a list."""
    value = argument(node, position, *names)
    return next(iter(value), None) if isinstance(value, list) else value
