"""The Rust scanner. Facts cross this border as MessagePack, and a crawl's rows as Arrow columns."""

from collections.abc import Callable
from typing import final

__version__: str

@final
class Source:
    """Bytes at an offset: a local file, a buffer, a callback, or a range of one of these. Small reads are cached."""

    def __new__(cls, data: bytes) -> Source: ...
    @staticmethod
    def open(path: str) -> Source:
        """A local file, by its path as the tables spell it."""
    @staticmethod
    def from_callback(size: int, read: Callable[[int, int], bytes]) -> Source:
        """`read(offset, size)` gives the bytes."""
    @property
    def size(self) -> int: ...
    def read(self, offset: int = 0, size: int | None = None) -> bytes:
        """Exactly these bytes (by default, all that follow): DamagedError past the end, RefusedError over 512 MiB."""
    def read_values(self) -> bytes:
        """All the bytes, with no limit: for weights that the user asked for."""
    def slice(self, offset: int, size: int | None = None) -> Source:
        """A range, without reading it: DamagedError past the end."""

@final
class Zip:
    """A zip's central directory. DamagedError if there is none."""

    def __new__(cls, source: Source) -> Zip: ...
    def __contains__(self, name: str) -> bool: ...
    def names(self) -> list[str]: ...
    def size(self, name: str) -> int: ...
    def crc32(self, name: str) -> int: ...
    def open(self, name: str) -> Source:
        """A stored member in place, or a deflated one inflated. DamagedError if it is missing."""

def tensor_fingerprint(dtype: str, shape: list[int], strides: list[int], offset: int, size: int, crc32: int) -> int | None:
    """`Tensor.fingerprint` for a view of `size` stored bytes with this CRC."""
def item_size(dtype: str) -> int | None:
    """Bytes per element."""
