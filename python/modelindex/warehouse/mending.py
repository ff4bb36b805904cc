"""Carrying on after files of the warehouse were lost or corrupted."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import duckdb
import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec.structs import replace

from modelindex._native import distrust_ledger, rebuild_ledger
from modelindex.errors import DamagedError
from modelindex.paths import is_within
from modelindex.schema import Crawl
from modelindex.warehouse.definitions import sources, stored_tables
from modelindex.warehouse.engine import open_engine
from modelindex.warehouse.manifest import Manifest, Part, Parts
from modelindex.warehouse.store import DamagedWarehouseError, Store

_NOT_READ_FROM_FILES = ("retired", "changes", "verifications")
_LIVE_ROWS = """
    WITH files AS ({files}), artifacts AS ({artifacts})
    SELECT
        path, coalesce(files.entry, 0), coalesce(files.size_bytes, artifacts.size_bytes),
        epoch_ns(coalesce(files.modified_at, artifacts.modified_at)),
        CASE WHEN status IS NOT NULL THEN 'artifact' WHEN role = 'companion' THEN 'other' ELSE role END,
        artifact, coalesce(unread, false), coalesce(artifacts.entry, 0), format, status, sha256 IS NOT NULL
    FROM files FULL JOIN artifacts USING (path)"""
_NEWEST = """FROM stored.{} ANTI JOIN stored.retired USING (entry)
    QUALIFY row_number() OVER (PARTITION BY path ORDER BY entry DESC) = 1"""
_UNKNOWN_TO_THE_LEDGER = """
    SELECT entry, {}::BIGINT AS crawl_id
    FROM (SELECT entry FROM stored.artifacts UNION SELECT entry FROM stored.files)
    ANTI JOIN stored.retired USING (entry) ANTI JOIN live USING (entry)"""


class Mended(NamedTuple):
    manifest: Manifest
    ledger: bytes
    retired: list[pa.RecordBatch]
    news: list[str]
    """What was wrong, and what is gone for good."""


def mend(store: Store, old: Manifest, faults: dict[Part, str]) -> Mended:
    """A state without the faulty parts, in which the next crawl reads again what they held."""
    if old.format_version == 1:
        faults = _faults_without_checksums(store, old, faults) | faults
    news = list(faults.values())
    state = replace(old, parts=_sound(store, old.parts, faults), history=_sound(store, old.history, faults))
    if old.log in faults:
        state.log = _newest_log(store, old)
        news.append(f"the table `crawls` ends with crawl {max([0, *(c.crawl_id for c in store.crawls(state))])}")

    reread, retired = _crawls_of(old.parts, faults, without=_NOT_READ_FROM_FILES), _lost(old, "retired", faults)
    gone = {crawl for first, _ in reread for crawl in range(first, old.crawl_id + 1)}
    for first, last in _crawls_of(old.history, faults, without=("changes", "verifications")):
        gone.update(range(first, last))
    gone.update(range(min(retired, default=0), max(retired, default=0)))
    gone -= {*range(old.history_since), *old.lost_crawls}
    if gone:
        news.append(f"the states and differences of {_crawls(gone)} are gone")
    if changes := _lost(old, "changes", faults):
        news.append(f"the table `changes` has lost the rows that this file held, of {_crawls(changes)}")
    if _lost(old, "verifications", faults):
        news.append("results of `verify` are gone: run it again")

    with open_engine() as connection:
        connection.execute(";".join(stored_tables(sources(replace(state, log=None), store.path))))
        is_rebuilt = old.ledger is None or old.ledger in faults
        ledger = store.path(old.ledger).read_bytes() if old.ledger and not is_rebuilt else _rebuild_ledger(connection)
        ledger, paths, live = distrust_ledger(ledger, reread)
        # Without the rows that retired them, old versions would be live again.
        connection.register("live", pa.table({"entry": pa.array(live, pa.int64())}))
        query = _UNKNOWN_TO_THE_LEDGER.format(min(max(retired, default=old.crawl_id), old.crawl_id))
        batches = pa.table(connection.sql(query)).to_batches()

    roots = _roots(store.crawls(state), old)
    # A ledger that was rebuilt from faulty tables does not know all that they held.
    to_mend = set(roots) if is_rebuilt and (reread or retired) else {_root_of(path, roots) for path in paths}
    if is_rebuilt and old.ledger:
        news.append("the ledger is rebuilt, and each file will be read again")
    elif paths:
        news.append(f"{len(paths):,} of the files will be read again")
    state.lost_crawls, state.roots_to_mend = sorted({*old.lost_crawls, *gone}), sorted({*old.roots_to_mend, *to_mend})
    return Mended(state, ledger, batches, news)


def _faults_without_checksums(store: Store, old: Manifest, known: dict[Part, str]) -> dict[Part, str]:
    """Format version 1 has none, so a part counts as sound if it decodes."""
    faults = {}
    for part in old.all_parts():
        try:
            if part == old.ledger:
                distrust_ledger(store.path(part).read_bytes(), [])
            elif part == old.log:
                store.crawls(old)
            elif part not in known:
                with pq.ParquetFile(store.path(part)) as file:
                    sum(map(len, file.iter_batches()))
        except (DamagedError, DamagedWarehouseError, OSError, ValueError) as error:
            if getattr(error, "errno", None):  # the system's fault: pyarrow's errors in decoding have none
                raise
            faults[part] = f"commits/{part.name} is corrupt"
    return faults


def _sound(store: Store, tables: Parts, faults: dict[Part, str]) -> Parts:
    def with_checksum(part: Part) -> Part:
        return part.measured(store.path(part)) if part.crc32 is None else part

    sound = {table: [with_checksum(part) for part in parts if part not in faults] for table, parts in tables.items()}
    return {table: parts for table, parts in sound.items() if parts}


def _newest_log(store: Store, old: Manifest) -> Part | None:
    for commit in reversed(store.commit_numbers()):
        with suppress(DamagedWarehouseError):
            earlier = store.manifest(commit)
            if earlier and earlier.log and earlier.log != old.log and not store.fault(earlier.log):
                return earlier.log
    return None


def _crawls_of(tables: Parts, faults: dict[Part, str], without: Iterable[str]) -> list[tuple[int, int]]:
    parts = (part for table in tables.keys() - without for part in tables[table])
    return [part.crawls for part in parts if part in faults and part.crawls]


def _lost(old: Manifest, table: str, faults: dict[Part, str]) -> set[int]:
    """The first and last crawls of a table's faulty parts."""
    return {crawl for name, part in old.tables() if name == table and part in faults for crawl in part.crawls or ()}


def _crawls(numbers: set[int]) -> str:
    first, last = min(numbers), max(numbers)
    return f"crawl {first}" if first == last else f"crawls {first} to {last}"


def _rebuild_ledger(connection: duckdb.DuckDBPyConnection) -> bytes:
    query = _LIVE_ROWS.format(files=_NEWEST.format("files"), artifacts=_NEWEST.format("artifacts"))
    return rebuild_ledger(msgspec.msgpack.encode(connection.execute(query).fetchall()))


def _roots(crawls: list[Crawl], old: Manifest) -> list[str]:
    """Those that were crawled, and not forgotten since."""
    roots: set[str] = set()
    for crawl in crawls:
        roots = {root for root in roots if not any(is_within(root, later) for later in crawl.roots)}
        roots.update(crawl.roots if crawl.command == "crawl" else [])
    return sorted(roots | old.roots.keys(), key=len, reverse=True)


def _root_of(path: str, roots: list[str]) -> str:
    return next((root for root in roots if is_within(path, root)), path)
