"""DuckDB, set up the same way for queries and for compaction, and the SQL types of the schema."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import inspect

from modelindex import schema

if TYPE_CHECKING:
    import duckdb

_PATH_BY_ENTRY = (*schema.DETAIL_TABLES, "verifications")
_SQL_TYPES: dict[type, str] = {
    inspect.BoolType: "BOOLEAN",
    inspect.DateTimeType: "TIMESTAMPTZ",
    inspect.FloatType: "DOUBLE",
    inspect.IntType: "BIGINT",
    inspect.LiteralType: "VARCHAR",
    inspect.StrType: "VARCHAR",
}


def open_engine() -> duckdb.DuckDBPyConnection:
    """It downloads no extension, and spills to the system's temporary folder rather than the working one."""
    import tempfile

    import duckdb

    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": f"{tempfile.gettempdir()}/modelindex-{os.urandom(16).hex()}",
        }
    )
    connection.execute(
        "SET GLOBAL TimeZone = 'UTC'; SET parquet_metadata_cache = true; SET enable_progress_bar = false"
    )
    return connection


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def file_list(paths: Iterable[Path]) -> str:
    """DuckDB takes each name as a glob: `run[1]/` would read `run1/`."""
    return "[" + ", ".join(literal(re.sub(r"[*?[]", r"[\g<0>]", str(path))) for path in paths) + "]"


def read_parquet(paths: Iterable[Path]) -> str:
    return f"read_parquet({file_list(paths)}, hive_partitioning = false)"


@cache
def columns(table: str) -> dict[str, str]:
    """A view's columns, and their SQL types."""
    own = {name: _sql_type(kind) for name, kind in _fields(table).items()}
    if "fingerprint" in own:
        own["fingerprint"] = "UBIGINT"
    return {"path": "VARCHAR"} | own if table in _PATH_BY_ENTRY else own


def stored_columns(table: str) -> dict[str, str]:
    """A Parquet table's. `entry` ties an artifact's rows together, and tells its versions apart."""
    if table == "retired":
        return {"entry": "BIGINT", "crawl_id": "BIGINT"}
    if table == "changes":
        return columns(table) | {"entry": "BIGINT", "previous_entry": "BIGINT"}
    shown = columns(table).items()
    return {"entry": "BIGINT"} | {name: kind for name, kind in shown if name != "path" or table not in _PATH_BY_ENTRY}


def backfills(table: str) -> dict[str, dict[str, str]]:
    """What stands for a column in parts that lack it: `Annotated[..., Meta(extra={"backfill": SQL})]`.

    The SQL sees the part's columns. With a "key" beside it, it is an aggregate over the model's rows of `metadata`.
    """
    extras = {name: kind.extra for name, kind in _fields(table).items() if isinstance(kind, inspect.Metadata)}
    return {name: extra for name, extra in extras.items() if extra and "backfill" in extra}


def _fields(table: str) -> dict[str, inspect.Type]:
    row = _rows().get(table)
    fields = row.fields if isinstance(row, inspect.StructType) else ()
    return {field.name: field.type for field in fields if field.name not in schema.DETAIL_TABLES}


@cache
def _rows() -> dict[str, inspect.Type]:
    return dict(zip(schema.TABLES, inspect.multi_type_info(schema.TABLES.values()), strict=True))


def _sql_type(kind: inspect.Type) -> str:
    match kind:
        case inspect.Metadata(type=inner):
            return _sql_type(inner)
        case inspect.UnionType(types=[first, *_]):
            return _sql_type(first)
        case inspect.ListType(item_type=item):
            return f"{_sql_type(item)}[]"
        case inspect.DictType(key_type=key, value_type=value):
            return f"MAP({_sql_type(key)}, {_sql_type(value)})"
    return _SQL_TYPES[type(kind)]
