"""Turning shards of files into rows, on the workers of a Dask cluster. Any of them may die at any time."""

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import lru_cache
from threading import Lock, Timer
from time import monotonic
from typing import Any
from uuid import uuid4

from modelindex._native import Reader, __version__
from modelindex.crawler.pool import Pool
from modelindex.crawler.roots import require
from modelindex.crawler.shards import Tables, index_shard
from modelindex.errors import ModelIndexError, UsageError
from modelindex.paths import shown

CONNECT_SECONDS = 10
SECONDS_WITHOUT_WORKERS = 600.0
"""An adaptive cluster starts its workers once it has tasks."""
_LOOK_AROUND_SECONDS = 2
_SHARDS_PER_THREAD = 3
"""Submitted and not yet written: enough to keep a thread busy, and few enough for the cluster's memory."""
_FEWEST_SUBMITTED = 64
_IDLE_SECONDS = 10

_lock = Lock()
_idle_pools: dict[Pool, tuple[str, Timer]] = {}


class Cluster:
    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise UsageError("--scheduler needs the extra `cluster`: pip install distributed") from None
        self._address = shown(address if "://" in address else f"tcp://{address}")
        try:
            self._client: Any = Client(self._address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, RuntimeError):
            raise UsageError(f"no Dask scheduler answers at {self._address}") from None

    def close(self) -> None:
        self._client.close()

    def count_threads(self) -> int:
        threads: dict[str, int] = self._client.nthreads()
        return sum(threads.values())

    def index(
        self, orders: list[bytes], roots: list[str], write: Callable[[Tables], None]
    ) -> Generator[bytes, None, None]:
        """Each shard's records, once its rows are written. Dask gives the shards of a lost worker to another."""
        from distributed import KilledWorker, as_completed

        crawl, waiting = uuid4().hex, orders[::-1]
        running: Any = as_completed(loop=self._client.loop)
        threads, last_look, last_worker = self.count_threads(), monotonic(), monotonic()
        try:
            while waiting or running.count():
                while waiting and running.count() < max(_FEWEST_SUBMITTED, _SHARDS_PER_THREAD * threads):
                    key = f"modelindex-{crawl}-{len(waiting)}"
                    running.add(self._client.submit(_index, waiting.pop(), tuple(roots), crawl, __version__, key=key))
                with running.thread_condition:
                    running.thread_condition.wait_for(running.has_ready, _LOOK_AROUND_SECONDS / 10)
                for future in running.next_batch(block=False):
                    batches, records = future.result()
                    future.release()
                    for tables in batches:
                        write(tables)
                    yield records
                if monotonic() - last_look > _LOOK_AROUND_SECONDS:
                    threads, last_look = self.count_threads(), monotonic()
                    last_worker = last_look if threads else last_worker
                    if last_look - last_worker > SECONDS_WITHOUT_WORKERS:
                        raise UsageError(f"the cluster at {self._address} has no workers: start some")
        except ModelIndexError:
            raise
        except KilledWorker:
            raise ModelIndexError("one shard ended every worker that took it: give the workers more memory") from None
        except ImportError as error:
            raise UsageError(f"the workers lack {error.name}: install modelindex {__version__} on them") from None
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, OSError):
                raise
            raise ModelIndexError(f"the scheduler at {self._address} was lost, and nothing was committed") from None


def _index(order: bytes, roots: tuple[str, ...], crawl: str, version: str) -> tuple[list[Tables], bytes]:
    import pyarrow as pa

    if version != __version__:
        raise UsageError(f"a worker has modelindex {__version__}: install {version} on all of them")
    _check_roots(roots, crawl)
    batches: list[Tables] = []
    with _pool_of(crawl) as pool:
        records = index_shard(order, Reader(1), pool, batches.append)
    return [{table: pa.record_batch(batch) for table, batch in tables.items()} for tables in batches], records


@contextmanager
def _pool_of(crawl: str) -> Iterator[Pool]:
    """A decoder process waits a while for the crawl's next shard. No other crawl gets it: it remembers listings."""
    with _lock:
        pool = next((pool for pool, (owner, _) in _idle_pools.items() if owner == crawl), None) or Pool(jobs=1)
        if pool in _idle_pools:
            _idle_pools.pop(pool)[1].cancel()
    try:
        yield pool
    finally:
        timer = Timer(_IDLE_SECONDS, _close_if_idle, [pool])
        timer.daemon = True
        with _lock:
            _idle_pools[pool] = crawl, timer
        timer.start()


def _close_if_idle(pool: Pool) -> None:
    with _lock:
        if _idle_pools.pop(pool, None):
            pool.close()


@lru_cache(maxsize=8)
def _check_roots(roots: tuple[str, ...], _crawl: str) -> None:
    """Without this, a worker that lacks a mount or the credentials would call every model unreadable."""
    try:
        require(roots)
    except ModelIndexError as error:
        raise UsageError(f"a worker does not see what the driver sees: {error}") from None
