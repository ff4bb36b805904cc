"""Inert stand-ins for what a pickle names. Nothing here imports or calls anything from a file."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from modelindex.errors import DamagedError, FormatError

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from modelindex._native import Source


@dataclass(frozen=True)
class Global:
    """A class or function, by the name that the pickle gives."""

    module: str
    name: str

    def __str__(self) -> str:
        return f"{self.module}.{self.name}"


@dataclass(eq=False)
class Object:
    """What `callable(*args, **kwargs)` would make, then given `state`, `items` (appended) and `entries` (assigned)."""

    callable: object = None
    args: tuple[object, ...] = ()
    kwargs: dict[object, object] = field(default_factory=dict)
    state: object = None
    items: list[object] = field(default_factory=list)
    entries: dict[object, object] = field(default_factory=dict)


@dataclass(eq=False)
class PersistentId:
    """A reference to something outside the pickle, such as a torch storage."""

    value: object


@dataclass(eq=False)
class Payload:
    """A long string or run of bytes that was stepped over. `data.read_values()` reads it."""

    data: Source


@dataclass(eq=False)
class Array:
    """A torch tensor or numpy array. Offset and strides count elements."""

    kind: str
    """`tensor` or `ndarray`."""
    dtype: str | None
    shape: tuple[int, ...]
    strides: tuple[int, ...] = ()
    offset: int = 0
    storage: str | None = None
    device: str | None = None
    big_endian: bool = False
    data: Source | None = field(default=None, repr=False)
    """The whole storage."""

    def numpy(self) -> NDArray[Any]:
        """Read the values. bfloat16, which numpy lacks, becomes float32, and a quantized type gives its integers."""
        import numpy as np

        if self.data is None:
            raise FormatError("the values of this tensor are not stored as one dense block")
        try:
            dtype = np.dtype(_STORED_AS.get(str(self.dtype), str(self.dtype)))
        except TypeError:
            raise FormatError(f"numpy has no type for {self.dtype}") from None
        stored = dtype.newbyteorder(">" if self.big_endian else "<")
        strides = [stride * dtype.itemsize for stride in self.strides] or None
        try:
            view = np.ndarray(self.shape, stored, self.data.read_values(), self.offset * dtype.itemsize, strides)
        except (TypeError, ValueError) as error:
            raise DamagedError(f"a tensor of shape {list(self.shape)} does not fit its storage") from error
        values: NDArray[Any] = view.astype(dtype, order="C")
        if self.dtype == "bfloat16":
            return np.asarray(values.astype(np.uint32) << 16, np.uint32).view(np.float32)
        return values


_STORED_AS = {"bfloat16": "uint16", "qint8": "int8", "quint8": "uint8", "qint32": "int32"}
