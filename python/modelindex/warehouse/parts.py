"""Arrow batches into Parquet files."""

from collections import defaultdict
from pathlib import Path
from threading import Lock

from modelindex._native import Batch, ParquetWriter

_ROWS_AT_ONCE = 8000
"""Fewer wait for more, so that threads seldom want a small table at the same time."""


class PartWriter:
    """Each table gets one file, and a further one only while threads would otherwise wait for each other."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = Lock()
        self._pending: dict[str, list[Batch]] = defaultdict(list)
        self._idle: dict[str, list[ParquetWriter]] = defaultdict(list)
        self._names: dict[str, list[str]] = defaultdict(list)
        self.columns: dict[str, str] = {}

    def write(self, table: str, batch: object) -> None:
        with self._lock:
            self._pending[table].append(Batch(batch))
            if sum(map(len, self._pending[table])) < _ROWS_AT_ONCE:
                return
            batches = self._pending.pop(table)
        self._encode(table, batches)

    def close(self) -> dict[str, list[str]]:
        while self._pending:
            self._encode(*self._pending.popitem())
        while self._idle:
            for writer in self._idle.popitem()[1]:
                writer.close()
        return dict(self._names)

    def abandon(self) -> None:
        self._pending.clear()
        self._idle.clear()

    def _encode(self, table: str, batches: list[Batch]) -> None:
        with self._lock:
            writer = self._idle[table].pop() if self._idle[table] else self._open(table, batches[0])
        try:
            writer.write(batches)
        finally:
            with self._lock:
                self._idle[table].append(writer)

    def _open(self, table: str, like: Batch) -> ParquetWriter:
        self._names[table].append(f"{table}.{len(self._names[table])}.parquet")
        self.columns[table] = " ".join(like.columns)
        return ParquetWriter(self._folder / self._names[table][-1], like)
