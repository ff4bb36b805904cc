"""Weights that are stored twice, or never read. Small tensors are left out: they cost little, and are often alike."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from math import prod
from typing import Literal, TypeVar
from zlib import crc32

from msgspec import Struct

from modelindex._native import Source, item_size
from modelindex.formats.graph import Graph
from modelindex.schema import Tensor, Waste

T = TypeVar("T")
Content = Callable[[Tensor], Source | None]
"""Gives the bytes of a tensor, unread; or None for one that is known to be no copy."""
Heads = Mapping[str | None, bytes]
"""The first bytes of storages, where they came with a header. They spare a read of each."""
LARGE_BYTES = 4096
_SAMPLES = 64
_BAND_BYTES = 4 << 20
_LEAST_VARIETY = 4
"""Zeroed caches and masks have fewer distinct values, so samples say nothing about them."""


def large(tensors: Iterable[Tensor]) -> list[Tensor]:
    return [tensor for tensor in tensors if size_of(tensor) >= LARGE_BYTES and not tensor.optimizer_state]


def size_of(tensor: Tensor) -> int:
    size = tensor.storage_bytes or tensor.size_bytes
    return prod(tensor.shape or ()) * (item_size(tensor.dtype or "") or 0) if size is None else size


def names_read(graphs: Iterable[Graph]) -> set[str | None]:
    """The `Value.stored` of every weight that a node reads or a graph returns."""
    names = set()
    for graph in graphs:
        bodies = [graph, *(body for node in graph.walk() for body in node.subgraphs)]
        returned = (value for body in bodies for value in (*body.outputs, *body.body.mutations))
        names |= {value.stored for value in chain(graph.users, returned)}
    return names


def wasted(
    tensors: Sequence[Tensor], find_read: Callable[[], set[str | None]], content: Content, heads: Heads | None = None
) -> Iterator[Waste]:
    """A tied weight is used if any of its names is read. An unused one is not also a duplicate."""
    if not (candidates := large(tensors)):
        return
    read = find_read()
    storages = {tensor.storage for tensor in tensors if (tensor.name or tensor.storage) in read} - {None}
    used = []
    for tensor in _one_for_each_storage(candidates):
        if tensor.storage in storages or (tensor.name or tensor.storage) in read:
            used.append(tensor)
        else:
            yield Waste("unused-weights", None, _label(tensor), size_bytes=size_of(tensor))
    yield from _duplicates(used, content, heads or {})


def _duplicates(tensors: Iterable[Tensor], content: Content, heads: Heads) -> Iterator[Waste]:
    """Equal matrices, as they are or transposed. Only those that agree in samples are read in full."""
    stored = [tensor for tensor in tensors if tensor.shape and tensor.shape[0] > 1]
    for alike in _collisions(stored, lambda tensor: (tensor.dtype, size_of(tensor))):
        groups = [list(_matrices(alike, content, heads))]
        for key in (_Matrix.first, _Matrix.is_varied, _Matrix.last, _Matrix.samples, _Matrix.checksums):
            groups = [found for group in groups for found in _collisions(group, key)]
        for first, *others in groups:
            for other in (matrix.tensor for matrix in others):
                cause = _label(first.tensor)
                yield Waste("duplicate-weights", None, _label(other), size_bytes=size_of(other), cause=cause)


def _matrices(alike: Sequence[Tensor], content: Content, heads: Heads) -> "Iterator[_Matrix]":
    width = item_size(alike[0].dtype or "") or 1
    for tensor in alike:
        data, rows = content(tensor), (tensor.shape or [1])[0]
        if data and (columns := data.size // width // rows) > 1:
            yield _Matrix(tensor, data, heads.get(tensor.storage, b""), width, rows, columns)


class _Matrix(Struct):
    """A tensor, as its first dimension by all the others."""

    tensor: Tensor
    data: Source
    head: bytes
    width: int
    rows: int
    columns: int

    def element(self, index: int) -> bytes:
        return self.data.read(index * self.width, self.width)

    def first(self) -> bytes:
        return self.head[: self.width] or self.element(0)

    def last(self) -> bytes:
        return self.element(self.rows * self.columns - 1)

    def is_varied(self) -> Literal[True] | None:
        """One read spares a zeroed or constant matrix the many that its samples would cost."""
        middle = (size := self.data.size) // self.width // 2 * self.width
        block = self.data.read(middle, min(LARGE_BYTES, size - middle))
        return not block.startswith(memoryview(block)[self.width :]) or None

    def samples(self) -> frozenset[tuple[bytes, ...]] | None:
        """Equal for a matrix and its transpose."""
        short, long = sorted((self.rows, self.columns))
        places = [(step * short // _SAMPLES, (step * 0x9E3779B1 + 1) % long) for step in range(_SAMPLES)]
        steps = [(self.columns, 1)] * (self.rows == short) + [(1, self.columns)] * (self.columns == short)
        found = frozenset(tuple(self.element(a * first + b * second) for a, b in places) for first, second in steps)
        return found if len(set(chain(*found))) >= _LEAST_VARIETY else None

    def checksums(self) -> frozenset[tuple[int, ...]]:
        """The CRC of each row or each column, whichever are fewer, so also equal for a matrix and its transpose."""
        import numpy as np

        rows: list[int] = []
        columns = [0] * self.columns if self.columns <= self.rows else []
        row_bytes = self.columns * self.width
        height = max(1, _BAND_BYTES // row_bytes)
        for top in range(0, self.rows, height):
            data = self.data.read(top * row_bytes, min(height, self.rows - top) * row_bytes)
            band = np.frombuffer(data, f"V{self.width}").reshape(-1, self.columns)
            if self.rows <= self.columns:
                rows += (crc32(row.data) for row in band)
            if columns:
                columns = [crc32(part.data, above) for part, above in zip(band.T.copy(), columns, strict=True)]
        return frozenset(tuple(lines) for lines in (rows, columns) if lines)


def _collisions(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return [group for found, group in groups.items() if found is not None and len(group) > 1]


def _one_for_each_storage(tensors: Iterable[Tensor]) -> list[Tensor]:
    first: dict[object, Tensor] = {}
    for tensor in tensors:
        first.setdefault(tensor.storage or id(tensor), tensor)
    return list(first.values())


def _label(tensor: Tensor) -> str:
    """A .pte names few tensors, and XNNPACK's by a hash."""
    is_named = tensor.name and not (len(tensor.name) >= 64 and tensor.name[-64:].isalnum())
    return str(tensor.name) if is_named else f"{tensor.dtype}{tensor.shape}"
