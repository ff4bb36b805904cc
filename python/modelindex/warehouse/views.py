"""`connect`: the tables, as DuckDB views over one commit's parts."""

from datetime import UTC, date, datetime, time

import duckdb

from modelindex.errors import UsageError, WarehouseError
from modelindex.paths import PathLike
from modelindex.schema import Crawl
from modelindex.warehouse.definitions import public_tables, sources, stored_tables
from modelindex.warehouse.engine import open_engine
from modelindex.warehouse.manifest import Manifest
from modelindex.warehouse.store import Store, needs_mending


def connect(
    warehouse: PathLike | None = None, *, as_of: int | str | date | None = None, in_memory: bool = False
) -> duckdb.DuckDBPyConnection:
    """A snapshot of the warehouse: later crawls do not change what it shows.

    `as_of` is a crawl's number, a date or a time, and shows the state after that crawl. `in_memory` copies the rows, so
    that the connection outlives the folder.
    """
    store = Store(warehouse)
    manifest = store.require_manifest()
    if manifest.roots_to_mend:
        raise WarehouseError(f"the warehouse {store.name} is damaged: {needs_mending(manifest)}")
    faults = store.faults(part for part in manifest.all_parts() if part != manifest.ledger)
    connection = open_engine()  # while the checksums are taken
    store.require_sound(faults)
    crawl_id = manifest.crawl_id if as_of is None else crawl_at(as_of, store.crawls(manifest), manifest)
    statements = [
        *stored_tables(sources(manifest, store.path), in_memory),
        *public_tables(
            str(crawl_id), str(manifest.lost_crawls), "recent" if crawl_id == manifest.crawl_id else "stored"
        ),
    ]
    try:
        connection.execute(";\n".join(statements))
    except duckdb.OutOfMemoryException:
        raise WarehouseError(f"there is too little memory to open the warehouse {store.name}") from None
    except duckdb.Error as error:
        raise store.damaged(str(error).splitlines()[0]) from None
    return connection


def crawl_at(when: int | str | date, crawls: list[Crawl], manifest: Manifest) -> int:
    kept = [crawl for crawl in crawls if crawl.crawl_id >= manifest.history_since]
    if isinstance(when, int) or (isinstance(when, str) and when.isdecimal()):
        found = [crawl for crawl in kept if crawl.crawl_id == int(when)]
    else:
        moment = _moment(when)
        found = [crawl for crawl in kept if crawl.finished_at <= moment]
    if not kept or (found and not manifest.has_state(found[-1].crawl_id)):
        raise UsageError(f"the state as of {when} is gone: a file of the warehouse was lost or corrupt")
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
