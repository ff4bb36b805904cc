"""Storing what `verify` found, in commits of its own."""

import time
from collections.abc import Sequence

import pyarrow as pa
from msgspec.structs import asdict

from modelindex.errors import BusyError
from modelindex.schema import Verification
from modelindex.warehouse.definitions import no_rows
from modelindex.warehouse.engine import open_engine
from modelindex.warehouse.store import Store
from modelindex.warehouse.writer import writing

_SECONDS_BETWEEN_TRIES = 1


def store_verifications(store: Store, rows: Sequence[tuple[int, Verification]], patience: float = 0) -> None:
    """Each row comes with its artifact's `entry`. While a crawl is writing, it waits for up to `patience` seconds."""
    with open_engine() as connection:
        schema = pa.table(connection.sql(f"FROM {no_rows('verifications')}")).schema
    batch = pa.RecordBatch.from_pylist([{"entry": entry, **asdict(row)} for entry, row in rows], schema)
    deadline = time.monotonic() + patience
    while True:
        try:
            with writing(store) as transaction:
                transaction.write({"verifications": batch})
                transaction.commit_rows()
            return
        except BusyError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(_SECONDS_BETWEEN_TRIES)
