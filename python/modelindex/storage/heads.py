"""The first bytes of the objects that were read last.

A companion is read to recognise it and again for its model, at about the same time, since a shard holds neighbouring
names. Both get one request's answer.
"""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from threading import Lock
from typing import Generic, TypeVar

T = TypeVar("T")

_MOST_BYTES = 16 << 20
_LEAST_BYTES = 4 << 10
"""Bounds the number of entries."""


class _Entry(Generic[T]):
    def __init__(self, size: int) -> None:
        self.size, self.lock = max(size, _LEAST_BYTES), Lock()
        self.value: T | None = None


class Heads(Generic[T]):
    """Threads may share it: those that want the same key wait for the first. A failure is not kept."""

    def __init__(self) -> None:
        self._lock, self._size = Lock(), 0
        self._entries: OrderedDict[Hashable, _Entry[T]] = OrderedDict()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._entries

    def get(self, key: Hashable, size: int, fetch: Callable[[], T]) -> T:
        with self._lock:
            if (entry := self._entries.get(key)) is None:
                entry = self._entries[key] = _Entry(size)
                self._size += entry.size
                while self._size > _MOST_BYTES:
                    self._size -= self._entries.popitem(last=False)[1].size
        with entry.lock:
            if entry.value is None:
                entry.value = fetch()
            return entry.value

    def find(self, key: Hashable) -> T | None:
        """Without a request of its own. It waits for one that is in flight."""
        if (entry := self._entries.get(key)) is None:
            return None
        with entry.lock:
            return entry.value
