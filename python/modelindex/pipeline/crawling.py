"""`crawl` and `forget`: the two things that change a warehouse."""

import os
from collections.abc import Callable, Iterable
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from msgspec import msgpack

from modelindex._native import Listing, Plan
from modelindex.decoders import READER_VERSIONS
from modelindex.errors import UnreadableError, UsageError
from modelindex.paths import PathLike, is_within, spell, system_path
from modelindex.schema import Crawl
from modelindex.warehouse.store import Store
from modelindex.warehouse.transaction import Transaction, writing

Progress = Callable[[int, int], None]
"""Called with the files read so far, and the files to read."""

_FILES_PER_SHARD = 512
_SHARDS_PER_JOB = 8
"""At the least, so that no job is left with much to do after the others have finished."""


def crawl(
    roots: PathLike | Iterable[PathLike],
    warehouse: PathLike | None = None,
    *,
    jobs: int | None = None,
    exclude: str | Iterable[str] = (),
    follow_links: bool = False,
    checksum: bool = False,
    full: bool = False,
    keep_history: int | str | None = None,
    progress: Progress | None = None,
) -> Crawl:
    """Index what is new or changed under the roots, retire what is gone, and commit it all at once.

    `keep_history` is a number of days or "forever", and holds for later crawls too. At first, all is kept.
    """
    started = datetime.now(UTC)
    store, jobs = Store(warehouse), _count_jobs(jobs)
    paths = _spell_all(roots)
    _check_roots(paths, store)
    listing = Listing([exclude] if isinstance(exclude, str) else list(exclude))
    with writing(store) as transaction:
        if keep_history is not None:
            transaction.keep_history(keep_history)
        listing.walk(paths, follow_links=follow_links, avoid=spell(store.folder), threads=jobs)
        ledger = transaction.read_ledger()
        plan = Plan(transaction.crawl_id, ledger, listing, full=full, checksum=checksum, readers=READER_VERSIONS)
        if plan.files_to_read:
            _read_files(plan, transaction, jobs, checksum, progress)
        return _commit(plan, transaction, "crawl", paths, started)


def forget(paths: PathLike | Iterable[PathLike], warehouse: PathLike | None = None) -> Crawl:
    """Retire everything at or below the paths. No file is touched, and the history stays."""
    started = datetime.now(UTC)
    store, spelled = Store(warehouse), _spell_all(paths)
    store.require_manifest()
    with writing(store) as transaction:
        ledger = transaction.read_ledger()
        crawled = [root for past in store.crawls(transaction.base) for root in past.roots]
        for path in spelled:
            is_root = any(is_within(root, path) for root in crawled)
            if not is_root and Plan.forget(transaction.crawl_id, ledger, [path]).finish()[1] is None:
                raise UsageError(f"the warehouse knows nothing at or below {path}")
        return _commit(Plan.forget(transaction.crawl_id, ledger, spelled), transaction, "forget", spelled, started)


def _read_files(plan: Plan, transaction: Transaction, jobs: int, checksum: bool, progress: Progress | None) -> None:
    from modelindex.pipeline.shards import index_locally  # a crawl that finds no change needs none of this

    done, total = 0, plan.files_to_read
    orders = plan.take_shards(min(_FILES_PER_SHARD, 1 + total // (jobs * _SHARDS_PER_JOB)))
    with closing(index_locally(orders, transaction.write, jobs, checksum)) as shards:
        for records in shards:
            done += plan.record(records)
            if progress:
                progress(done, total)


def _commit(
    plan: Plan, transaction: Transaction, command: Literal["crawl", "forget"], roots: list[str], started: datetime
) -> Crawl:
    tables, ledger, counts, live_rows, retired_rows = plan.finish()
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


def _spell_all(paths: PathLike | Iterable[PathLike]) -> list[str]:
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not given or "" in given:
        raise UsageError("name at least one folder or file; an empty name is none")
    return list(dict.fromkeys(map(spell, given)))


def _check_roots(roots: list[str], store: Store) -> None:
    for root in roots:
        path = Path(system_path(root))
        try:
            if path.is_dir():
                os.scandir(path).close()
            path.stat()
        except FileNotFoundError:
            way_out = f"; if it is gone for good, run `modelindex forget {root}`" if store.manifest() else ""
            raise UnreadableError(f"{root} does not exist{way_out}") from None
        except OSError as error:
            raise UnreadableError(f"cannot read {root}: {error.strerror}") from None
        if path.resolve().is_relative_to(store.folder.resolve()):
            raise UsageError(f"{root} is inside the warehouse, which is never crawled: choose another --warehouse")


def _count_jobs(jobs: int | None) -> int:
    if jobs is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if jobs < 1:
        raise UsageError("--jobs must be 1 or more")
    return jobs
