"""Turning shards of files into rows, on this machine's threads."""

from collections.abc import Callable, Generator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed

from modelindex._native import Batch, Shard
from modelindex.crawler.pool import Pool
from modelindex.crawler.worker import Task

Tables = Mapping[str, Batch]


def index_shard(order: bytes, pool: Pool) -> tuple[Tables, bytes]:
    """A shard's rows, and its records for the plan. Rust reads what it can, and the pool's decoders the rest."""
    shard = Shard(order)
    waiting = shard.scan()
    outcomes = pool.read([Task(path, size, checksum) for _, path, size, checksum in waiting])
    for (number, *_), outcome in zip(waiting, outcomes, strict=True):
        shard.add(number, outcome)
    return shard.finish()


def index_locally(orders: list[bytes], write: Callable[[Tables], None], jobs: int) -> Generator[bytes, None, None]:
    """Each shard's records, once its rows are written. A thread writes its own, so few are ever in memory."""
    pool = Pool()

    def index(order: bytes) -> bytes:
        tables, records = index_shard(order, pool)
        write(tables)
        return records

    threads = ThreadPoolExecutor(jobs)
    try:
        for future in as_completed([threads.submit(index, order) for order in orders]):
            yield future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        pool.close()
        threads.shutdown()
