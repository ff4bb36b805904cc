"""The tables for a few paths, without a warehouse to keep."""

from collections.abc import Iterable
from tempfile import TemporaryDirectory

from duckdb import DuckDBPyConnection
from msgspec.structs import asdict

from modelindex.crawler.crawl import crawl
from modelindex.crawler.options import RootOptions
from modelindex.crawler.roots import spell_all
from modelindex.paths import INSIDE, PathLike, is_within
from modelindex.warehouse.views import connect


def connect_paths(
    paths: PathLike | Iterable[PathLike], given: RootOptions | None = None, defaults: RootOptions | None = None
) -> DuckDBPyConnection:
    wanted = spell_all(paths)
    with TemporaryDirectory(prefix="modelindex-") as warehouse:
        crawl(wanted, warehouse, **asdict(given or RootOptions()), defaults=defaults)
        connection = connect(warehouse, in_memory=True)
    # An archive is read as a whole, also where only one of its members was named.
    if any(INSIDE in path for path in wanted):
        for table in ("artifacts", "files"):
            rows = connection.execute(f"SELECT path FROM recent.{table}").fetchall()
            others = [path for (path,) in rows if not any(is_within(path, place) for place in wanted)]
            keep = "AND NOT unread AND role <> 'companion'" if table == "files" else ""
            connection.execute(f"DELETE FROM recent.{table} WHERE path IN (SELECT unnest(?::TEXT[])) {keep}", [others])
    return connection
