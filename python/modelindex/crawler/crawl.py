"""`crawl` and `forget`: the two things that change a warehouse."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from typing import Literal

from msgspec import msgpack

from modelindex._native import Listing, Plan
from modelindex.crawler import options
from modelindex.crawler.options import RootOptions
from modelindex.crawler.roots import Roots, spell_all
from modelindex.errors import UsageError
from modelindex.formats import READER_VERSIONS
from modelindex.jobs import count_jobs
from modelindex.paths import INSIDE, PathLike, is_within, spell_glob
from modelindex.schema import Crawl
from modelindex.warehouse.store import Store
from modelindex.warehouse.transaction import Transaction
from modelindex.warehouse.writer import writing

Progress = Callable[[int, int], None]
"""Called with how much is read so far, and how much there is to read."""

_FILES_PER_SHARD = 512
_FILES_PER_CLUSTER_SHARD = 2048
_FILES_WORTH_A_ROUND_TRIP = 128
_SHARDS_PER_JOB = 8
"""At the least, so that no job is left with much to do after the others have finished."""


def crawl(
    roots: PathLike | Iterable[PathLike],
    warehouse: PathLike | None = None,
    *,
    jobs: int | None = None,
    exclude: str | Iterable[str] = (),
    follow_links: bool | None = None,
    checksum: bool | None = None,
    enter_all: bool | None = None,
    reset_options: bool = False,
    defaults: RootOptions | None = None,
    allow_removal: bool = False,
    full: bool = False,
    scheduler: str | None = None,
    keep_history: int | str | None = None,
    progress: Progress | None = None,
    byte_progress: Progress | None = None,
) -> Crawl:
    """Index what is new or changed under the roots, retire what is gone, and commit it all at once.

    A root is a path, or a URL of an object store. With the address of a Dask `scheduler`, its workers read the files.
    `keep_history` is a number of days or "forever", and holds for later crawls too. At first, all is kept.
    `enter_all` also reads .git, snapshot folders, installed packages and the like. The warehouse remembers it,
    `exclude`, `follow_links` and `checksum` for each root, until `reset_options` drops them.
    `progress` counts files. Where checksums are taken, `byte_progress` is called in its place if it is given.
    `defaults` are a policy's `root_options`. `allow_removal` confirms that most of a large root's models are gone.
    """
    started = datetime.now(UTC)
    store, jobs = Store(warehouse), count_jobs(jobs)
    places = Roots(roots, store)
    given = RootOptions(
        list(map(spell_glob, [exclude] if isinstance(exclude, str) else exclude)), follow_links, checksum, enter_all
    )
    with writing(store, full=full) as transaction:
        if keep_history is not None:
            transaction.keep_history(keep_history)
        remembered, resolved = options.apply(
            transaction.base.roots, places.paths, given, defaults or RootOptions(), reset_options
        )
        transaction.remember_roots(remembered)
        listing = Listing(places.paths, resolved)
        places.add_to(listing, jobs)
        ledger = transaction.read_ledger()
        plan = Plan(
            transaction.crawl_id, ledger, listing, full=full, allow_removal=allow_removal, readers=READER_VERSIONS
        )
        if plan.files_to_read:
            if byte_progress and plan.checksummed_bytes[1]:
                _read_files(
                    plan, places, transaction, jobs, scheduler, lambda *_: byte_progress(*plan.checksummed_bytes)
                )
            else:
                _read_files(plan, places, transaction, jobs, scheduler, progress)
        return _commit(plan, transaction, "crawl", places.paths, started)


def forget(paths: PathLike | Iterable[PathLike], warehouse: PathLike | None = None) -> Crawl:
    """Retire everything at or below the paths. No file is touched, and the history stays."""
    started = datetime.now(UTC)
    store, spelled = Store(warehouse), spell_all(paths)
    store.require_manifest()
    with writing(store) as transaction:
        ledger = transaction.read_ledger()
        crawled = [root for past in store.crawls(transaction.base) for root in past.roots]
        for path in spelled:
            is_root = any(is_within(root, path) for root in crawled)
            if not is_root and Plan.forget(transaction.crawl_id, ledger, [path]).finish()[1] is None:
                if INSIDE in path:
                    raise UsageError(f"an archive is forgotten as a whole: name {path.partition(INSIDE)[0]}")
                raise UsageError(f"the warehouse knows nothing at or below {path}")
        remembered = transaction.base.roots.items()
        transaction.remember_roots(
            {root: own for root, own in remembered if not any(is_within(root, path) for path in spelled)}
        )
        return _commit(Plan.forget(transaction.crawl_id, ledger, spelled), transaction, "forget", spelled, started)


def _read_files(
    plan: Plan, roots: Roots, transaction: Transaction, jobs: int, scheduler: str | None, progress: Progress | None
) -> None:
    # A crawl that finds no change needs none of these imports.
    done, total = 0, plan.files_to_read
    with ExitStack() as stack:
        if scheduler is None:
            from modelindex.crawler.shards import index_locally

            orders = plan.take_shards(
                _shard_size(total, jobs, _FILES_PER_SHARD, bool(roots.urls) or roots.is_disk_slow)
            )
            shards = index_locally(orders, transaction.write, jobs, roots)
        else:
            from modelindex.crawler.cluster import Cluster

            cluster = stack.enter_context(closing(Cluster(scheduler)))
            threads = cluster.count_threads() or jobs
            orders = plan.take_shards(_shard_size(total, threads, _FILES_PER_CLUSTER_SHARD, has_latency=True))
            shards = cluster.index(orders, roots.paths, transaction.write)
        for records in stack.enter_context(closing(shards)):
            done += plan.record(records)
            if progress:
                progress(done, total)


def _shard_size(total: int, jobs: int, largest: int, has_latency: bool) -> int:
    size = min(largest, 1 + total // (jobs * _SHARDS_PER_JOB))
    return max(size, min(_FILES_WORTH_A_ROUND_TRIP, 1 + total // jobs)) if has_latency else size


def _commit(
    plan: Plan, transaction: Transaction, command: Literal["crawl", "forget"], roots: list[str], started: datetime
) -> Crawl:
    tables, ledger, counts, live_rows, retired_rows, carried = plan.finish()
    transaction.carry(carried)
    transaction.write(tables)
    summary = Crawl(
        crawl_id=transaction.crawl_id,
        command=command,
        roots=roots,
        started_at=started,
        finished_at=datetime.now(UTC),
        **msgpack.decode(counts),
    )
    transaction.commit_crawl(summary, ledger, live_rows, retired_rows)
    return summary
