"""`connect`: the tables, as DuckDB views over one commit's parts."""

from datetime import UTC, date, datetime, time

import duckdb

from modelindex.errors import UsageError
from modelindex.paths import PathLike
from modelindex.schema import Crawl
from modelindex.warehouse.definitions import definitions
from modelindex.warehouse.engine import open_engine
from modelindex.warehouse.manifest import Manifest
from modelindex.warehouse.store import Store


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
        connection.execute(";\n".join(definitions(manifest, store.commits, crawl_id, "TABLE" if in_memory else "VIEW")))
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
