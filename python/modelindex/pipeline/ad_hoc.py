"""The tables for a few paths, without a warehouse to keep."""

from collections.abc import Iterable
from tempfile import TemporaryDirectory

from duckdb import DuckDBPyConnection

from modelindex.paths import PathLike
from modelindex.pipeline.crawling import crawl
from modelindex.warehouse.views import connect


def connect_paths(paths: PathLike | Iterable[PathLike], *, checksum: bool = False) -> DuckDBPyConnection:
    with TemporaryDirectory(prefix="modelindex-") as warehouse:
        crawl(paths, warehouse, checksum=checksum)
        return connect(warehouse, in_memory=True)
