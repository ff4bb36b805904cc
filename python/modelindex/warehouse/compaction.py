"""Keeping queries flat: the live rows go into one part a table, and the retired ones into the history."""

from pathlib import Path

import duckdb
from msgspec.structs import replace

from modelindex.errors import WarehouseError
from modelindex.warehouse.engine import literal, open_engine, read_parquet
from modelindex.warehouse.store import Manifest, Parts, Store
from modelindex.warehouse.views import no_rows


def compact(store: Store, base: Manifest, draft: Path, commit: str, since: int) -> Manifest:
    """Write the new parts into the draft, and give the manifest that names them.

    What was retired before the crawl `since` is dropped. Only that makes it rewrite the older history.
    """
    parts: Parts = {}
    rewritten = base.history if since > base.history_since else {}
    history = {table: list(names) for table, names in base.history.items() if table not in rewritten}
    sources = {table: rewritten.get(table, []) + base.parts.get(table, []) for table in base.parts | rewritten}

    def rows(table: str) -> str:
        return read_parquet(store.commits / name for name in sources[table])

    def copy(query: str, table: str, label: str, into: Parts) -> None:
        name = f"{table}.{label}.parquet"
        # Unsorted: sorting would hold a whole table in memory, and the parts are in the order of their entries already.
        statement = f"COPY ({query}) TO {literal(str(draft / name))} (FORMAT parquet, COMPRESSION zstd)"
        if connection.execute(statement).fetchall() == [(0,)]:
            (draft / name).unlink()
        else:
            into.setdefault(table, []).append(f"{commit}/{name}")

    try:
        with open_engine() as connection:
            retired = rows("retired") if "retired" in sources else no_rows("retired")
            connection.execute(f"CREATE TABLE retired AS FROM {retired}")
            connection.execute(f"CREATE VIEW kept AS FROM retired WHERE crawl_id >= {since}")
            for table in sources:
                if table in ("retired", "changes"):
                    copy(f"FROM {rows(table)} WHERE crawl_id >= {since}", table, "history", history)
                else:
                    copy(f"FROM {rows(table)} ANTI JOIN retired USING (entry)", table, "0", parts)
                    copy(f"FROM {rows(table)} SEMI JOIN kept USING (entry)", table, "history", history)
    except duckdb.Error as error:
        cause = str(error).splitlines()[0]
        raise WarehouseError(f"the crawl is committed, but compacting {store.folder} failed: {cause}") from None
    return replace(base, parts=parts, history=history, history_since=since, segments=0, retired_rows=0)
