"""`tables.sql`, which defines the tables in a stock DuckDB.

It names no commit, so it cannot fall behind or, in a copy, run ahead. It finds the newest one and reads from its
`sources.json` which files make each table.
"""

from pathlib import Path

import msgspec

from modelindex.warehouse.definitions import public_tables, sources, stored_tables
from modelindex.warehouse.engine import literal
from modelindex.warehouse.manifest import SOURCES, TABLES_SQL, Manifest
from modelindex.warehouse.store import Store, needs_mending

_FIRST_LINE = b"-- Written by modelindex. In this folder, run: duckdb -init tables.sql\n"
_NEWEST_COMMIT = f"""SET TimeZone = 'UTC';
SET VARIABLE modelindex = (SELECT max(parse_dirpath(file)) || '/{SOURCES}' FROM glob('commits/[0-9]*/*'));
SET VARIABLE modelindex = (SELECT content::JSON::MAP(VARCHAR, VARCHAR) FROM read_text(getvariable('modelindex')))"""


def write_tables_sql(store: Store, manifest: Manifest, draft: Path) -> None:
    queries = sources(manifest, lambda part: Path("commits", part.name))
    if manifest.roots_to_mend:
        refusal = literal(f"the warehouse is damaged: {needs_mending(manifest)}")
        queries = dict.fromkeys(queries, f"FROM query(error({refusal}))")
    constants = {"last_crawl": str(manifest.crawl_id), "lost_crawls": str(manifest.lost_crawls)}
    (draft / SOURCES).write_bytes(msgspec.json.format(msgspec.json.encode(queries | constants)))

    statements = [
        _NEWEST_COMMIT,
        *stored_tables({name: f"FROM query({_source(name)})" for name in queries}),
        *public_tables(f"{_source('last_crawl')}::BIGINT", f"{_source('lost_crawls')}::BIGINT[]"),
    ]
    script, target = _FIRST_LINE + ";\n".join([*statements, ""]).encode(), store.folder / TABLES_SQL
    present = target.read_bytes() if target.exists() else b""
    if present != script and _FIRST_LINE.startswith(present[: len(_FIRST_LINE)]):  # never a user's own file
        (draft / TABLES_SQL).write_bytes(script)
        (draft / TABLES_SQL).replace(target)


def _source(name: str) -> str:
    return f"getvariable('modelindex')[{literal(name)}]"
