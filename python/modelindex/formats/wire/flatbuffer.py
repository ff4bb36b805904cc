"""Flatbuffers. The reader is native, since decoding a model takes thousands of small reads."""

from collections.abc import Sequence
from typing import TypeVar

from modelindex._native import Table as Table
from modelindex._native import root_table as root_table
from modelindex.errors import DamagedError

T = TypeVar("T")


def pick(items: Sequence[T], index: int, what: str) -> T:
    """An item by an index that the file gave."""
    if not 0 <= index < len(items):
        raise DamagedError(f"the flatbuffer is corrupt: it refers to {what} {index:,} of {len(items):,}")
    return items[index]
