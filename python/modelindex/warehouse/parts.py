"""Arrow batches into Parquet files."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from threading import Lock

import pyarrow as pa
import pyarrow.parquet as pq

_ROW_GROUP = 60_000
"""Each table holds up to this many rows in memory. DuckDB reads a row group at a time, so fewer would slow it."""
_REPEATING = ["dtype", "device", "format", "framework", "status", "role", "change", "key", "kind", "graph", "member"]
_FILTERED = ["entry"]


class PartWriter:
    """Each table gets one file, and a further one only while threads would otherwise wait for each other."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = Lock()
        self._pending: dict[str, list[pa.RecordBatch]] = defaultdict(list)
        self._idle: dict[str, list[pq.ParquetWriter]] = defaultdict(list)
        self._names: dict[str, list[str]] = defaultdict(list)
        self.columns: dict[str, str] = {}

    def write(self, table: str, batch: object) -> None:
        with self._lock:
            self._pending[table].append(pa.record_batch(batch))
            if sum(map(len, self._pending[table])) < _ROW_GROUP:
                return
            batches = self._pending.pop(table)
        self._write_group(table, batches)

    def close(self) -> dict[str, list[str]]:
        while self._pending:
            self._write_group(*self._pending.popitem())
        while self._idle:
            for writer in self._idle.popitem()[1]:
                writer.close()
        return dict(self._names)

    def abandon(self) -> None:
        self._pending.clear()
        while self._idle:
            with suppress(OSError):
                self.close()

    def _write_group(self, table: str, batches: list[pa.RecordBatch]) -> None:
        with self._lock:
            writer = self._idle[table].pop() if self._idle[table] else self._open(table, batches[0].schema)
        try:
            writer.write_table(pa.Table.from_batches(batches))
        finally:
            with self._lock:
                self._idle[table].append(writer)

    def _open(self, table: str, schema: pa.Schema) -> pq.ParquetWriter:
        self._names[table].append(f"{table}.{len(self._names[table])}.parquet")
        self.columns[table] = " ".join(schema.names)
        return pq.ParquetWriter(
            self._folder / self._names[table][-1],
            schema,
            compression="snappy",
            use_dictionary=_REPEATING,
            write_statistics=_FILTERED,
            store_schema=False,
            column_encoding={field.name: "DELTA_BINARY_PACKED" for field in schema if field.type == pa.int64()},
        )
