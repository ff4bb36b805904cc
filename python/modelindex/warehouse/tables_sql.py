"""`tables.sql`, which defines the tables in a stock DuckDB.

It names no commit, so it cannot fall behind or, in a copy, run ahead. It finds the newest one and reads from its
manifest which files make each table.
"""

from pathlib import Path

from modelindex.warehouse.backend import Backend
from modelindex.warehouse.definitions import public_tables, sources, stored_tables
from modelindex.warehouse.engine import literal
from modelindex.warehouse.manifest import MANIFEST, Manifest
from modelindex.warehouse.store import needs_mending

_FIRST_LINE = b"-- Written by modelindex. In this folder, run: duckdb -init tables.sql\n"
_NEWEST_COMMIT = f"""SET TimeZone = 'UTC';
SET VARIABLE modelindex = (SELECT max(parse_dirpath(file)) || '/{MANIFEST}' FROM glob('commits/[0-9]*/*'));
SET VARIABLE modelindex = (
    SELECT (content::JSON->'sources')::MAP(VARCHAR, VARCHAR) FROM read_text(getvariable('modelindex')))"""


def sources_for_script(manifest: Manifest) -> dict[str, str]:
    queries = sources(manifest, lambda part: Path("commits", part.name))
    if manifest.roots_to_mend:
        refusal = literal(f"the warehouse is damaged: {needs_mending(manifest)}")
        queries = dict.fromkeys(queries, f"FROM query(error({refusal}))")
    return queries | {"last_crawl": str(manifest.crawl_id), "lost_crawls": str(manifest.lost_crawls)}


def write_script(backend: Backend, manifest: Manifest, draft: Path) -> None:
    statements = [
        _NEWEST_COMMIT,
        *stored_tables({name: f"FROM query({_source(name)})" for name in manifest.sources if "." in name}),
        *public_tables(f"{_source('last_crawl')}::BIGINT", f"{_source('lost_crawls')}::BIGINT[]"),
    ]
    script, present = _FIRST_LINE + ";\n".join([*statements, ""]).encode(), backend.read_script()
    if present != script and _FIRST_LINE.startswith(present[: len(_FIRST_LINE)]):  # never a user's own file
        backend.write_script(script, draft)


def _source(name: str) -> str:
    return f"getvariable('modelindex')[{literal(name)}]"
