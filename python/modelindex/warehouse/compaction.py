"""Keeping queries flat: the live rows go into one part a table, and the retired ones into the history."""

from contextlib import suppress
from pathlib import Path

import duckdb
from msgspec.structs import replace

from modelindex.errors import WarehouseError
from modelindex.warehouse.definitions import rows, sources, stored_tables
from modelindex.warehouse.engine import literal, open_engine, read_parquet, stored_columns
from modelindex.warehouse.manifest import Manifest, Part, Parts
from modelindex.warehouse.masks import VERSION_1_MASKS
from modelindex.warehouse.store import DamagedWarehouseError, Store


def compact(store: Store, base: Manifest, draft: Path, commit: str, since: int) -> Manifest:
    """Write the new parts into the draft, and give the manifest that names them.

    What was retired before the crawl `since` is dropped.
    """
    store.require_sound(store.faults(part for _, part in base.tables()))
    parts: Parts = {}
    # Parts of version 1 may hold what is masked when they are read.
    is_rewritten = since > base.history_since or base.has_version_1_parts()
    rewritten = base.history if is_rewritten else {}
    history = {table: list(names) for table, names in base.history.items() if table not in rewritten}
    inputs = {table: rewritten.get(table, []) + base.parts.get(table, []) for table in base.parts | rewritten}

    def source(table: str) -> str:
        return f"({rows(table, inputs.get(table, []), store.path)})"

    def copy(query: str, table: str, label: str, into: Parts) -> None:
        name = f"{table}.{label}.parquet"
        # Unsorted: sorting would hold a whole table in memory, and the parts are in the order of their entries already.
        statement = f"COPY ({query}) TO {literal(str(draft / name))} (FORMAT parquet, COMPRESSION zstd)"
        if connection.execute(statement).fetchall() == [(0,)]:
            (draft / name).unlink()
        else:
            part = Part(f"{commit}/{name}", columns=" ".join(stored_columns(table)), crawls=(1, base.crawl_id))
            into.setdefault(table, []).append(part.measured(draft / name))

    try:
        with open_engine() as connection:
            connection.execute(";".join(stored_tables(sources(base, store.path))))  # for the backfills
            connection.execute(f"CREATE TABLE retired AS FROM {source('retired')}")
            connection.execute(f"CREATE VIEW kept AS FROM retired WHERE crawl_id >= {since}")
            for table in inputs:
                if table in ("retired", "changes"):
                    copy(f"FROM {source(table)} WHERE crawl_id >= {since}", table, "history", history)
                else:
                    copy(f"FROM {source(table)} ANTI JOIN retired USING (entry)", table, "0", parts)
                    copy(f"FROM {source(table)} SEMI JOIN kept USING (entry)", table, "history", history)
    except duckdb.Error as error:
        cause = str(error).splitlines()[0]
        raise WarehouseError(f"the crawl is committed, but compacting {store.name} failed: {cause}") from None
    return replace(base, parts=parts, history=history, history_since=since, segments=0, retired_rows=0)


def delete_secrets(store: Store) -> None:
    """A replaced part of version 1 that holds a token does not wait out the grace period, as the others do."""
    replaced = set()
    for commit in store.commit_numbers():
        with suppress(DamagedWarehouseError):
            manifest = store.manifest(commit) or Manifest()
            replaced |= {(table, part) for table, part in manifest.tables() if part.columns is None}
    with open_engine() as connection:
        for table, part in replaced:
            if not (masks := VERSION_1_MASKS.get(table)):
                continue
            is_masked = " OR ".join(f'"{name}" <> {mask}' for name, mask in masks.items())
            with suppress(DamagedWarehouseError, duckdb.Error):  # it is gone already, or nobody can read it
                query = f"FROM {read_parquet([store.path(part)])} WHERE {is_masked} LIMIT 1"
                if connection.execute(query).fetchall():
                    folder, _, name = part.name.partition("/")
                    store.backend.remove({folder: [name]})
