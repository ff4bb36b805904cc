"""The tables, as the SQL that defines them over one commit's parts. Writing it needs no DuckDB."""

from collections import defaultdict
from pathlib import Path

from modelindex.schema import DETAIL_TABLES
from modelindex.warehouse.engine import backfills, columns, file_list, literal, read_parquet, stored_columns
from modelindex.warehouse.manifest import Manifest, Part
from modelindex.warehouse.masks import VERSION_1_MASKS

STORED_TABLES = [*DETAIL_TABLES, "artifacts", "files", "verifications", "changes", "retired"]
"""A backfill may read `stored.TABLE` of those before its own."""
CRAWL_SHIFT = 40
"""`entry >> CRAWL_SHIFT` is the crawl that wrote a row."""


def rows(table: str, parts: list[Part], commits: Path) -> str:
    """A query for the parts' rows, in today's columns, whichever they were written with."""
    layouts: dict[str | None, list[Path]] = defaultdict(list)
    for part in parts:
        layouts[part.columns].append(commits / part.name)
    if list(layouts) == [" ".join(stored_columns(table))]:
        return f"FROM {read_parquet(*layouts.values())}"
    queries = [f"FROM {no_rows(table)}"]
    for layout, paths in layouts.items():
        masks = VERSION_1_MASKS.get(table, {}) if layout is None else {}
        added = {name: sql for name, sql in backfills(table).items() if name not in (layout or "").split()}
        kept = f"* REPLACE ({_select(table, masks)})" if masks else "*"
        queries.append(f"SELECT {kept}, {_select(table, added)} FROM {read_parquet(paths)} AS part")
    names = ", ".join(f'"{name}"' for name in stored_columns(table))
    return f"SELECT {names} FROM ({' UNION ALL BY NAME '.join(queries)})"


def no_rows(table: str) -> str:
    return f"(SELECT {_select(table, dict.fromkeys(stored_columns(table), 'NULL'))} WHERE false)"


def _select(table: str, values: dict[str, str]) -> str:
    types = stored_columns(table)
    return ", ".join(f'({sql})::{types[name]} AS "{name}"' for name, sql in values.items())


def stored_tables(manifest: Manifest, commits: Path, kind: str = "VIEW") -> list[str]:
    """The schema `stored` has every version of every row; `recent` leaves out what compactions have set aside."""
    statements = ["CREATE SCHEMA stored", "CREATE SCHEMA recent"]
    for table in STORED_TABLES:
        history = manifest.history.get(table)
        older = f" UNION ALL {rows(table, history, commits)}" if history else ""
        statements += [
            f"CREATE {kind} recent.{table} AS {rows(table, manifest.parts.get(table, []), commits)}",
            f"CREATE {kind if history else 'VIEW'} stored.{table} AS FROM recent.{table}{older}",
        ]
    return statements


def definitions(manifest: Manifest, commits: Path, crawl_id: int, kind: str = "VIEW") -> list[str]:
    statements = stored_tables(manifest, commits, kind)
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
    assert manifest.log
    log = file_list([commits / manifest.log.name])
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
