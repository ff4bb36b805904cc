"""A writer's turn: mending first if need be, then its commit, then compaction and cleaning up."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from modelindex.errors import BusyError, ModelIndexError, WarehouseError
from modelindex.warehouse import retention
from modelindex.warehouse.cleanup import clean_up
from modelindex.warehouse.manifest import FORMAT_VERSION, Manifest
from modelindex.warehouse.store import DamagedWarehouseError, Store, needs_mending
from modelindex.warehouse.transaction import Transaction

_MOST_SEGMENTS = 16
_LARGEST_RETIRED_SHARE = 0.25
_FEWEST_RETIRED_ROWS = 1000
"""Fewer slow no query down, whatever their share."""


@contextmanager
def writing(store: Store, *, full: bool = False) -> Iterator[Transaction]:
    """With `full`, a part's checksum is taken even where its ETag vouches for it."""
    try:
        with store.backend.writing():
            base = _sound_state(store, full)
            with Transaction(store, base) as transaction:
                yield transaction
            clean_up(store, base, _compacted(store, base, transaction.manifest))
        if transaction.manifest.roots_to_mend:
            raise WarehouseError(f"this is committed to {store.name}, but {needs_mending(transaction.manifest)}")
    except OSError as error:
        if isinstance(error, ModelIndexError):
            raise
        cause = os.strerror(error.errno) if error.errno else error.strerror or error
        raise WarehouseError(f"cannot write to the warehouse {store.name}: {cause}") from None


def _sound_state(store: Store, full: bool) -> Manifest:
    """The newest state, mended first if any of its files is missing or corrupt."""
    commits, base, news = store.commit_numbers(), Manifest(), []
    for commit in reversed(commits):
        try:
            base = store.manifest(commit) or base
            break
        except DamagedWarehouseError:
            news = [f"the manifest of commit {commits[-1]} is missing or corrupt"]
    if news:
        news.append(
            f"any crawl after crawl {base.crawl_id} is gone" if base.crawl_id else "all earlier crawls are gone"
        )
        base = replace(base, commit=commits[-1])
    unchanged = {name for name, etag in base.etags.items() if etag == store.backend.etag(name) and not full}
    vouched = {part for _, part in base.tables() if part.name in unchanged}
    faults = {part: fault for part in base.all_parts() if part not in vouched and (fault := store.fault(part))}
    if faults or base.format_version < FORMAT_VERSION:
        from modelindex.warehouse.mending import mend

        mended = mend(store, base, faults)
        with Transaction(store, mended.manifest) as transaction:
            for batch in mended.retired:
                transaction.write({"retired": batch})
            transaction.commit_rows(mended.ledger)
        base, news = transaction.manifest, news + mended.news
    if news:
        import logging

        logging.getLogger("modelindex").warning("Mended the warehouse %s:\n  %s", store.name, "\n  ".join(news))
    return base


def _compacted(store: Store, before: Manifest, after: Manifest) -> Manifest:
    since = retention.first_crawl_to_keep(store, after)
    if _needs_compaction(after) or _needs_pruning(before, after, since):
        from modelindex.warehouse.compaction import compact, delete_secrets

        with suppress(BusyError), Transaction(store, after) as compaction:  # the writer that came first compacts
            compaction.commit(compact(store, after, compaction.folder, compaction.name, since))
            if after.has_version_1_parts():
                delete_secrets(store)
            return compaction.manifest
    return after


def _needs_compaction(manifest: Manifest) -> bool:
    most_retired = max(_FEWEST_RETIRED_ROWS, _LARGEST_RETIRED_SHARE * manifest.live_rows)
    return manifest.segments > _MOST_SEGMENTS or manifest.retired_rows > most_retired or manifest.has_version_1_parts()


def _needs_pruning(before: Manifest, after: Manifest, since: int) -> bool:
    """A new period takes effect at once. Later, a fleet that hardly changes is not rewritten every night for it."""
    return since - after.history_since > (_MOST_SEGMENTS if before.keep_days == after.keep_days else 0)
