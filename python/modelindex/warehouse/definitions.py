"""The tables, as the SQL that defines them over one commit's parts. Writing it needs no DuckDB."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from modelindex.models import model_queries
from modelindex.schema import DETAIL_TABLES
from modelindex.warehouse.engine import backfills, columns, file_list, literal, read_parquet, stored_columns
from modelindex.warehouse.manifest import Manifest, Part
from modelindex.warehouse.masks import VERSION_1_MASKS

STORED_TABLES = [*DETAIL_TABLES, "artifacts", "files", "verifications", "changes", "retired"]
"""A backfill may read `stored.TABLE` of those before its own."""
CRAWL_SHIFT = 40
"""`entry >> CRAWL_SHIFT` is the crawl that wrote a row."""

Locate = Callable[[Part], Path]


def rows(table: str, parts: list[Part], locate: Locate) -> str:
    """A query for the parts' rows, in today's columns, whichever they were written with."""
    layouts: dict[str | None, list[Path]] = defaultdict(list)
    for part in parts:
        layouts[part.columns].append(locate(part))
    if list(layouts) == [" ".join(stored_columns(table))]:
        return f"FROM {read_parquet(*layouts.values())}"
    queries = [f"FROM {no_rows(table)}"]
    for layout, paths in layouts.items():
        masks = VERSION_1_MASKS.get(table, {}) if layout is None else {}
        lacking = {name: how for name, how in backfills(table).items() if name not in (layout or "").split()}
        noted = {name: how["backfill"] for name, how in lacking.items() if "key" in how}
        added = {name: how["backfill"] for name, how in lacking.items() if name not in noted}
        kept = f"* REPLACE ({_select(table, masks)})" if masks else "*"
        query = f"SELECT {kept}, {_select(table, added)} FROM {read_parquet(paths)} AS part"
        if noted:
            keys = ", ".join(literal(lacking[name]["key"]) for name in noted)
            facts = f"SELECT entry, {_select(table, noted)} FROM stored.metadata WHERE key IN ({keys}) GROUP BY entry"
            query += f" LEFT JOIN ({facts}) USING (entry)"
        queries.append(query)
    names = ", ".join(f'"{name}"' for name in stored_columns(table))
    return f"SELECT {names} FROM ({' UNION ALL BY NAME '.join(queries)})"


def no_rows(table: str) -> str:
    return f"(SELECT {_select(table, dict.fromkeys(stored_columns(table), 'NULL'))} WHERE false)"


def _select(table: str, values: dict[str, str]) -> str:
    types = stored_columns(table)
    return ", ".join(f'({sql})::{types[name]} AS "{name}"' for name, sql in values.items())


def sources(manifest: Manifest, locate: Locate) -> dict[str, str]:
    """A query for each view that reads files.

    The schema `stored` has every version of every row; `recent` leaves out what compactions have set aside.
    """
    queries = {}
    for table in STORED_TABLES:
        older = f" UNION ALL {rows(table, manifest.history[table], locate)}" if manifest.history.get(table) else ""
        queries[f"recent.{table}"] = rows(table, manifest.parts.get(table, []), locate)
        queries[f"stored.{table}"] = f"FROM recent.{table}{older}"
    if manifest.log:
        types = ", ".join(f"{name}: {literal(sql_type)}" for name, sql_type in columns("crawls").items())
        options = f"format = 'newline_delimited', columns = {{{types}}}, hive_partitioning = false"
        queries["stored.crawls"] = f"FROM read_json({file_list([locate(manifest.log)])}, {options})"
    return queries


def stored_tables(queries: dict[str, str], in_memory: bool = False) -> list[str]:
    statements = ["CREATE SCHEMA IF NOT EXISTS stored", "CREATE SCHEMA IF NOT EXISTS recent"]
    for name, query in queries.items():
        is_copied = in_memory and query != f"FROM {name.replace('stored', 'recent')}"
        statements.append(f"CREATE OR REPLACE {'TABLE' if is_copied else 'VIEW'} {name} AS {query}")
    return statements


def public_tables(crawl_id: str, lost_crawls: str, scope: str = "recent") -> list[str]:
    """The state after a crawl. The first two arguments are SQL constants. An earlier crawl needs the scope `stored`."""
    views = {}
    for table in ("artifacts", "files"):
        views[f"stored.live_{table}"] = f"""FROM {scope}.{table}
            ANTI JOIN (FROM {scope}.retired WHERE crawl_id <= {crawl_id}) USING (entry)
            WHERE entry < ({crawl_id} + 1)::BIGINT << {CRAWL_SHIFT}"""
        views[table] = f"SELECT * EXCLUDE (entry) FROM stored.live_{table}"
    views["stored.latest_verifications"] = f"""FROM {scope}.verifications
            QUALIFY row_number() OVER (PARTITION BY entry, framework_version ORDER BY verified_at DESC) = 1"""
    details = {table: f"{scope}.{table}" for table in DETAIL_TABLES} | {"verifications": "stored.latest_verifications"}
    for table, source in details.items():
        views[table] = f"""SELECT artifact.path, detail.* EXCLUDE (entry)
            FROM {source} AS detail JOIN stored.live_artifacts AS artifact USING (entry)"""
    views["changes"] = f"SELECT * EXCLUDE (entry, previous_entry) FROM stored.changes WHERE crawl_id <= {crawl_id}"
    views["crawls"] = f"FROM stored.crawls WHERE crawl_id <= {crawl_id}"
    differences = f"""FROM ({differences_query()})
            WHERE crawl_id <= {crawl_id} AND NOT list_has_any({lost_crawls}, [crawl_id - 1, crawl_id])"""
    derived = model_queries() | {"differences": differences}
    return [
        f"CREATE OR REPLACE MACRO last_crawl() AS {crawl_id}",  # a constant reaches the scans, unlike max(crawl_id)
        *(f"CREATE OR REPLACE VIEW {name} AS {query}" for name, query in views.items()),
        *(statement for name, query in derived.items() for statement in _lazy_view(name, query)),
    ]


def _lazy_view(name: str, query: str) -> list[str]:
    """DuckDB works a view out when it is created, which would slow every command. So its query is put in afterwards."""
    empty = f"SELECT {', '.join(f'NULL::{kind} AS {column}' for column, kind in columns(name).items())}"
    return [
        f"CREATE OR REPLACE MACRO stored.{name}_query() AS {literal(empty)}",
        f"CREATE OR REPLACE VIEW {name} AS FROM query(stored.{name}_query())",
        f"CREATE OR REPLACE MACRO stored.{name}_query() AS {literal(query)}",
    ]


def differences_query() -> str:
    return Path(__file__).with_name("differences.sql").read_text(encoding="utf-8")
