"""What differs between two models that no warehouse holds, by the query behind the view `differences`."""

from collections.abc import Sequence
from typing import Any, get_args

import msgspec
from duckdb import DuckDBPyConnection
from msgspec.structs import asdict

from modelindex.schema import DETAIL_TABLES, Artifact, Aspect, Difference
from modelindex.warehouse.definitions import STORED_TABLES, differences_query, no_rows
from modelindex.warehouse.engine import literal, open_engine, stored_columns

_BATCH = 10_000
"""DuckDB takes many times a parameter's size in memory."""


def compare(before: Artifact, after: Artifact) -> list[Difference]:
    """The two are laid out as a warehouse would store one modified model."""
    names = Difference.__struct_fields__
    with open_engine() as connection:
        tables = (f"CREATE TABLE stored.{table} AS FROM {no_rows(table)}" for table in STORED_TABLES)
        connection.execute(";\n".join(["CREATE SCHEMA stored", *tables]))
        _insert(connection, "changes", 2, [{"crawl_id": 1, "path": "", "change": "modified", "previous_entry": 1}])
        for entry, model in enumerate([before, after], start=1):
            facts: dict[str, Any] = asdict(model) | {"modified_at": None, "sha256": None}
            for table in DETAIL_TABLES:
                _insert(connection, table, entry, facts.pop(table))
            _insert(connection, "artifacts", entry, [facts])
        found = connection.execute(f"SELECT {', '.join(names)} FROM ({differences_query()}) ORDER BY name").fetchall()
    differences = (Difference(**dict(zip(names, row, strict=True))) for row in found)
    aspects = get_args(Aspect)
    return sorted(differences, key=lambda difference: aspects.index(difference.aspect))


def _insert(connection: DuckDBPyConnection, table: str, entry: int, rows: Sequence[object]) -> None:
    types = literal(msgspec.json.encode(stored_columns(table)).decode())
    insert = f"""INSERT INTO stored.{table} SELECT * REPLACE ({entry} AS entry) FROM (
        SELECT unnest(from_json(line, {types})) FROM (SELECT unnest(string_split(?, chr(10))) AS line))"""
    for start in range(0, len(rows), _BATCH):
        lines = msgspec.json.Encoder().encode_lines(rows[start : start + _BATCH])
        connection.execute(insert, [lines.decode().rstrip("\n")])
