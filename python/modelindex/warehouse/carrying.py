"""Rows that outlast a model's entry, because its content is the same."""

from collections.abc import Sequence

import pyarrow as pa

from modelindex.warehouse.definitions import rows
from modelindex.warehouse.engine import open_engine
from modelindex.warehouse.manifest import Manifest
from modelindex.warehouse.store import Store


def carried_verifications(store: Store, base: Manifest, entries: Sequence[tuple[int, int]]) -> list[pa.RecordBatch]:
    with open_engine() as connection:
        connection.register("carried", pa.table(list(zip(*entries, strict=True)), names=["entry", "new_entry"]))
        stored = rows("verifications", [part for table, part in base.tables() if table == "verifications"], store.path)
        query = f"SELECT stored.* REPLACE (new_entry AS entry) FROM ({stored}) AS stored JOIN carried USING (entry)"
        return list(pa.table(connection.sql(query)).to_batches())
