"""Turning shards of files into rows, on this machine's threads."""

from collections.abc import Callable, Generator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed

from modelindex._native import Archive, Batch, Reader, Source, memory_budget
from modelindex.crawler.pool import Pool
from modelindex.crawler.roots import Roots
from modelindex.storage.archives import ArchiveFolder
from modelindex.storage.folder import Folder
from modelindex.storage.objects import StoreDownError

Tables = Mapping[str, Batch]

_MEMORY_PER_JOB = 256 << 20


def index_shard(order: bytes, reader: Reader, pool: Pool, write: Callable[[Tables], None]) -> bytes:
    """Write a shard's rows, and give its records for the plan."""
    host, objects = _Host(pool), Reader.objects(order)
    pool.buckets.sizes.update(objects)
    records = reader.index(order, host, write)
    for url, _ in objects:
        del pool.buckets.sizes[url]
    for folder in host.folders.values():
        if folder and isinstance(folder.fault, StoreDownError):
            raise folder.fault
    return records


def index_locally(
    orders: list[bytes], write: Callable[[Tables], None], jobs: int, roots: Roots
) -> Generator[bytes, None, None]:
    """Each shard's records, once its rows are written. A thread writes its own, so few are ever in memory."""
    jobs = max(1, min(jobs, memory_budget() // _MEMORY_PER_JOB))
    reader, pool, threads = Reader(jobs, roots.is_disk_slow), Pool(jobs), ThreadPoolExecutor(jobs)
    pool.buckets.folders.update(roots.folders())
    try:
        for future in as_completed([threads.submit(index_shard, order, reader, pool, write) for order in orders]):
            yield future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        reader.stop()
        pool.close()
        threads.shutdown()


class _Host:
    """What the scanner's reader asks of Python, from any of its threads."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self.folders: dict[str, Folder | None] = {}
        """Of the objects that were opened."""

    def open(self, path: str) -> Source:
        file = self._pool.buckets.open(path)
        self.folders.setdefault(path, file.folder)
        return file.source

    def folder(self, path: str) -> Folder | None:
        return self.folders.get(path)

    def decode(self, source: Source, path: str, archive: Archive | None, nominated: bytes) -> bytes:
        folder = ArchiveFolder(archive, path[: path.rfind("/") + 1]) if archive else self.folders.get(path)
        answer = self._pool.decode(source, path, folder, nominated)
        if folder:
            folder.check_requests(answer.error_kind)
        return answer.facts
