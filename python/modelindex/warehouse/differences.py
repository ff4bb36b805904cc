"""Uses of the view `differences`: for two models that no warehouse holds, and for many, a few at a time."""

import os
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, get_args

import msgspec
from duckdb import DuckDBPyConnection, DuckDBPyRelation
from msgspec.structs import asdict

from modelindex.schema import DETAIL_TABLES, Artifact, Aspect, Difference
from modelindex.warehouse.definitions import STORED_TABLES, differences_query, no_rows
from modelindex.warehouse.engine import literal, open_engine, stored_columns

_BATCH = 10_000
"""DuckDB takes many times a parameter's size in memory."""
_TENSORS_AT_ONCE = 120_000
"""The view takes about 800 bytes for each tensor that it compares."""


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


def path_ranges(connection: DuckDBPyConnection, crawls: str, parameters: Mapping[str, object]) -> list[str]:
    """Conditions on `path`, in its order, that divide the models modified in some crawls. `crawls` is SQL."""
    starts = connection.execute(
        f"""SELECT min(path) AS start FROM (
                SELECT modified.path, sum(coalesce(tensor_count, 0)) OVER (ORDER BY modified.path) AS tensors
                FROM stored.changes AS modified JOIN stored.artifacts USING (entry)
                WHERE change = 'modified' AND {crawls})
            GROUP BY tensors // {_TENSORS_AT_ONCE} ORDER BY start OFFSET 1""",
        parameters,
    ).fetchall()
    bounds = ["''", *(literal(start) for (start,) in starts)]
    return [*(f"path >= {start} AND path < {end}" for start, end in pairwise(bounds)), f"path >= {bounds[-1]}"]


def gather(
    connection: DuckDBPyConnection, table: str, query: str, ranges: list[str], parameters: Mapping[str, object]
) -> None:
    """Fill a temporary table with the rows that a query gives for each range, in turn."""
    for number, paths in enumerate(ranges):
        into = f"INSERT INTO {table}" if number else f"CREATE OR REPLACE TEMP TABLE {table} AS"
        narrowed = f"WITH differences AS (FROM main.differences WHERE {paths})"
        connection.execute(f"{into} {narrowed} FROM ({query}\n)", parameters)


def what_changed(connection: DuckDBPyConnection, query: str, arguments: Mapping[str, str]) -> DuckDBPyRelation:
    """The rows of that saved query, which are in the order of their paths."""
    crawl = "crawl_id = coalesce(nullif($crawl::VARCHAR, 'last')::BIGINT, last_crawl())"
    ranges = path_ranges(connection, f"{crawl} AND regexp_matches(modified.path, $path)", arguments)
    gather(connection, table := f"what_changed_{os.urandom(8).hex()}", query, ranges, arguments)
    return connection.table(table)


def _insert(connection: DuckDBPyConnection, table: str, entry: int, rows: Sequence[object]) -> None:
    types = literal(msgspec.json.encode(stored_columns(table)).decode())
    insert = f"""INSERT INTO stored.{table} SELECT * REPLACE ({entry} AS entry) FROM (
        SELECT unnest(from_json(line, {types})) FROM (SELECT unnest(string_split(?, chr(10))) AS line))"""
    for start in range(0, len(rows), _BATCH):
        lines = msgspec.json.Encoder().encode_lines(rows[start : start + _BATCH])
        connection.execute(insert, [lines.decode().rstrip("\n")])
