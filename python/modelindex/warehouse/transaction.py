"""Writing a commit. It is built in a folder of its own, and one rename publishes all of it or none."""

from __future__ import annotations

import errno
import fcntl
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from modelindex.errors import BusyError, ModelIndexError, WarehouseError
from modelindex.paths import is_within
from modelindex.schema import Crawl
from modelindex.warehouse import cleanup, retention
from modelindex.warehouse.manifest import CRAWLS, FORMAT_VERSION, LEDGER, MANIFEST, Manifest, Part, Parts, commit_name
from modelindex.warehouse.store import DamagedWarehouseError, Store, needs_mending
from modelindex.warehouse.tables_sql import write_tables_sql

if TYPE_CHECKING:
    from modelindex.warehouse.parts import PartWriter

_MOST_SEGMENTS = 16
_LARGEST_RETIRED_SHARE = 0.25
_FEWEST_RETIRED_ROWS = 1000
"""Fewer slow no query down, whatever their share."""


@contextmanager
def writing(store: Store) -> Iterator[Transaction]:
    """Hold the writer's lock for one crawl's commit, and the housekeeping after it."""
    try:
        store.commits.mkdir(parents=True, exist_ok=True)
        with (store.folder / "lock").open("ab") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise BusyError(f"another crawl is writing to {store.folder}: wait until it is done") from None
            try:
                cleanup.remove_abandoned(store)
                base = _sound_state(store)
                with Transaction(store, base) as transaction:
                    yield transaction
                _tidy(store, base, transaction.manifest)
                if transaction.manifest.roots_to_mend:
                    raise WarehouseError(
                        f"this is committed to {store.folder}, but {needs_mending(transaction.manifest)}"
                    )
            except BaseException:
                # Ctrl-C may strike as a draft is made or removed, where its own transaction cannot clean up.
                cleanup.remove_abandoned(store)
                raise
    except OSError as error:
        if isinstance(error, ModelIndexError):
            raise
        cause = os.strerror(error.errno) if error.errno else error
        raise WarehouseError(f"cannot write to the warehouse {store.folder}: {cause}") from None


def _sound_state(store: Store) -> Manifest:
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
    faults = {part: fault for part in base.all_parts() if (fault := store.fault(part))}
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

        logging.getLogger("modelindex").warning("Mended the warehouse %s:\n  %s", store.folder, "\n  ".join(news))
    return base


def _tidy(store: Store, before: Manifest, after: Manifest) -> None:
    since = retention.first_crawl_to_keep(store, after)
    if _needs_compaction(after) or _needs_pruning(before, after, since):
        from modelindex.warehouse.compaction import compact

        with Transaction(store, after) as compaction:
            compaction.commit(compact(store, after, compaction.folder, compaction.name, since))
    cleanup.remove_replaced(store)


def _needs_compaction(manifest: Manifest) -> bool:
    most_retired = max(_FEWEST_RETIRED_ROWS, _LARGEST_RETIRED_SHARE * manifest.live_rows)
    return manifest.segments > _MOST_SEGMENTS or manifest.retired_rows > most_retired or manifest.has_version_1_parts()


def _needs_pruning(before: Manifest, after: Manifest, since: int) -> bool:
    """A new period takes effect at once. Later, a fleet that hardly changes is not rewritten every night for it."""
    return since - after.history_since > (_MOST_SEGMENTS if before.keep_days == after.keep_days else 0)


class Transaction:
    def __init__(self, store: Store, base: Manifest) -> None:
        self.store, self.base, self.manifest = store, base, base
        self.crawl_id = base.crawl_id + 1
        self.name = commit_name(base.commit + 1)
        self.folder = cleanup.new_draft(store)
        self._lock = Lock()
        self._parts: PartWriter | None = None

    def __enter__(self) -> Transaction:
        return self

    def __exit__(self, *_: object) -> None:
        if self._parts:
            self._parts.abandon()
        cleanup.remove_draft(self.folder)

    def keep_history(self, period: int | str) -> None:
        """The warehouse remembers it from this commit on."""
        self.base = replace(self.base, keep_days=retention.parse_days(period))

    def remember_roots(self, roots: dict[str, dict[str, Any]]) -> None:
        self.base = replace(self.base, roots=roots)

    def carry(self, entries: Sequence[tuple[int, int]]) -> None:
        """Each pair is a model's old entry and its new one, of the same content: its verifications still hold."""
        if entries and "verifications" in self.base.parts | self.base.history:
            from modelindex.warehouse.carrying import carried_verifications

            for batch in carried_verifications(self.store, self.base, entries):
                self.write({"verifications": batch})

    def read_ledger(self) -> bytes | None:
        return self.store.read(self.base.ledger.name) if self.base.ledger else None

    def write(self, tables: Mapping[str, object]) -> None:
        """Add Arrow batches, from any thread."""
        for table, batch in tables.items():
            with self._lock:
                if self._parts is None:
                    from modelindex.warehouse.parts import PartWriter

                    self._parts = PartWriter(self.folder)
            self._parts.write(table, batch)

    def commit_crawl(self, crawl: Crawl, ledger: bytes | None, live_rows: int, retired_rows: int) -> None:
        to_mend = [root for root in self.base.roots_to_mend if not any(is_within(root, done) for done in crawl.roots)]
        manifest = replace(
            self._with_new_parts(ledger),
            crawl_id=crawl.crawl_id,
            roots_to_mend=to_mend,
            lost_crawls=self.base.lost_crawls + ([crawl.crawl_id] if to_mend else []),
            live_rows=live_rows,
            retired_rows=self.base.retired_rows + retired_rows,
        )
        self.commit(manifest, msgspec.json.encode(crawl) + b"\n")
        if ledger is not None:
            cleanup.remove_old_ledgers(self.store)

    def commit_rows(self, ledger: bytes | None = None) -> None:
        """Rows that hang on artifacts of earlier crawls. This is no crawl."""
        self.commit(self._with_new_parts(ledger))

    def _add_file(self, name: str, content: bytes) -> Part:
        (self.folder / name).write_bytes(content)
        return Part(f"{self.name}/{name}", len(content), zlib.crc32(content))

    def _with_new_parts(self, ledger: bytes | None) -> Manifest:
        added = self._parts.close() if self._parts else {}
        parts: Parts = {table: list(names) for table, names in self.base.parts.items()}
        for table, names in added.items():
            assert self._parts
            for name in names:
                part = Part(f"{self.name}/{name}", columns=self._parts.columns[table], crawls=(self.crawl_id,) * 2)
                parts.setdefault(table, []).append(part.measured(self.folder / name))
        kept = self.base.ledger if ledger is None else self._add_file(LEDGER, ledger)
        return replace(self.base, ledger=kept, parts=parts, segments=self.base.segments + bool(added))

    def commit(self, manifest: Manifest, new_crawls: bytes = b"") -> None:
        log = self._add_file(CRAWLS, self.store.crawl_log(manifest) + new_crawls)
        manifest = replace(manifest, format_version=FORMAT_VERSION, commit=self.base.commit + 1, log=log)
        (self.folder / MANIFEST).write_bytes(manifest.encode())
        write_tables_sql(self.store, manifest, self.folder)
        for path in [*self.folder.iterdir(), self.folder]:
            _sync(path)
        try:
            # A lock on NFS may be local to a host, but no folder is ever renamed onto one that has files.
            self.folder.rename(self.store.commits / self.name)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
            raise WarehouseError(f"another host wrote to {self.store.folder} meanwhile: run this again") from None
        _sync(self.store.commits)
        self.manifest = manifest


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
