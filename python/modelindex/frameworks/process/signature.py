"""What a method takes, and which of its values can be shown."""

from msgspec import Struct


class Variable(Struct):
    """A dynamic dimension is -1. TorchScript declares neither dtype nor shape."""

    name: str
    operator: str | None = None
    dtype: str | None = None
    shape: list[int] | None = None
    output: bool = False
    lod_level: int = 0


class Signature(Struct):
    method: str
    inputs: list[Variable]
    variables: list[Variable] = []
    """In the order in which they are computed."""
    unlisted: list[Variable] = []
    """Weights and by-products. Only an exact name picks one."""
