"""`connect`: the tables, as DuckDB views over one commit's parts."""

from datetime import UTC, date, datetime, time
from pathlib import Path

import duckdb

from modelindex.errors import UsageError
from modelindex.paths import PathLike
from modelindex.schema import DETAIL_TABLES, Crawl
from modelindex.warehouse.engine import columns, file_list, literal, open_engine, read_parquet, stored_columns
from modelindex.warehouse.store import CRAWLS, Manifest, Store, commit_name

STORED_TABLES = ["artifacts", "files", *DETAIL_TABLES, "verifications", "changes", "retired"]
CRAWL_SHIFT = 40
"""`entry >> CRAWL_SHIFT` is the crawl that wrote a row."""


def connect(
    warehouse: PathLike | None = None, *, as_of: int | str | date | None = None, in_memory: bool = False
) -> duckdb.DuckDBPyConnection:
    """A snapshot of the warehouse: later crawls do not change what it shows.

    `as_of` is a crawl's number, a date or a time, and shows the state after that crawl. `in_memory` copies the rows, so
    that the connection outlives the folder.
    """
    store = Store(warehouse)
    manifest = store.require_manifest()
    crawl_id = manifest.crawl_id if as_of is None else crawl_at(as_of, store.crawls(manifest), manifest)
    connection = open_engine()
    try:
        connection.execute(";\n".join(_definitions(store, manifest, crawl_id, "TABLE" if in_memory else "VIEW")))
    except duckdb.Error as error:
        raise store.damaged(str(error).splitlines()[0]) from None
    return connection


def _definitions(store: Store, manifest: Manifest, crawl_id: int, kind: str) -> list[str]:
    """The schema `stored` has every version of every row; `recent` leaves out what compactions have set aside."""
    statements = ["CREATE SCHEMA stored", "CREATE SCHEMA recent"]
    for table in STORED_TABLES:
        recent, history = manifest.parts.get(table, []), manifest.history.get(table, [])
        rows = read_parquet(store.commits / name for name in recent) if recent else no_rows(table)
        older = f" UNION ALL FROM {read_parquet(store.commits / name for name in history)}" if history else ""
        statements += [
            f"CREATE {kind} recent.{table} AS FROM {rows}",
            f"CREATE {kind if history else 'VIEW'} stored.{table} AS FROM recent.{table}{older}",
        ]

    scope = "recent" if crawl_id == manifest.crawl_id else "stored"
    for table in ("artifacts", "files"):
        statements += [
            f"""CREATE VIEW stored.live_{table} AS FROM {scope}.{table}
                ANTI JOIN (FROM {scope}.retired WHERE crawl_id <= {crawl_id}) USING (entry)
                WHERE entry < {crawl_id + 1 << CRAWL_SHIFT}""",
            f"CREATE VIEW {table} AS SELECT * EXCLUDE (entry) FROM stored.live_{table}",
        ]
    statements += [
        f"""CREATE VIEW {table} AS SELECT artifact.path, detail.* EXCLUDE (entry)
            FROM {scope}.{table} AS detail JOIN stored.live_artifacts AS artifact USING (entry)"""
        for table in DETAIL_TABLES
    ]
    log = file_list([store.commits / commit_name(manifest.commit) / CRAWLS])
    types = ", ".join(f"{name}: {literal(sql_type)}" for name, sql_type in columns("crawls").items())
    return [
        *statements,
        f"""CREATE VIEW stored.latest_verifications AS FROM {scope}.verifications
            QUALIFY row_number() OVER (PARTITION BY entry, framework_version ORDER BY verified_at DESC) = 1""",
        """CREATE VIEW verifications AS SELECT artifact.path, latest.* EXCLUDE (entry)
            FROM stored.latest_verifications AS latest JOIN stored.live_artifacts AS artifact USING (entry)""",
        f"CREATE VIEW changes AS SELECT crawl_id, path, change FROM stored.changes WHERE crawl_id <= {crawl_id}",
        f"CREATE MACRO last_crawl() AS {crawl_id}",  # a constant reaches the scans, where max(crawl_id) would not
        f"CREATE VIEW differences AS FROM ({differences_query()}) WHERE crawl_id <= {crawl_id}",
        f"""CREATE {kind} crawls AS
            FROM read_json({log}, format = 'newline_delimited', columns = {{{types}}}, hive_partitioning = false)
            WHERE crawl_id <= {crawl_id}""",
    ]


def differences_query() -> str:
    return Path(__file__).with_name("differences.sql").read_text(encoding="utf-8")


def no_rows(table: str) -> str:
    nulls = ", ".join(f'NULL::{sql_type} AS "{name}"' for name, sql_type in stored_columns(table).items())
    return f"(SELECT {nulls} WHERE false)"


def crawl_at(when: int | str | date, crawls: list[Crawl], manifest: Manifest) -> int:
    kept = [crawl for crawl in crawls if crawl.crawl_id >= manifest.history_since]
    if isinstance(when, int) or (isinstance(when, str) and when.isdecimal()):
        found = [crawl for crawl in kept if crawl.crawl_id == int(when)]
    else:
        moment = _moment(when)
        found = [crawl for crawl in kept if crawl.finished_at <= moment]
    if not found:
        first, last = kept[0], kept[-1]
        raise UsageError(
            f"there is no state as of {when}: the warehouse has crawl {first.crawl_id}"
            f" ({first.finished_at:%Y-%m-%d %H:%M} UTC) to crawl {last.crawl_id}"
        )
    return found[-1].crawl_id


def _moment(when: str | date) -> datetime:
    """A day stands for its end. Like every time in the tables, one without a zone is UTC."""
    if isinstance(when, str):
        try:
            when = date.fromisoformat(when) if len(when) <= len("2027-01-31") else datetime.fromisoformat(when)
        except ValueError:
            raise UsageError(f"{when} names no crawl: give a crawl's number, 2027-01-31 or 2027-01-31T06:00") from None
    moment = when if isinstance(when, datetime) else datetime.combine(when, time.max)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
