"""Writing a commit. It is built in a local folder, and one atomic step publishes all of it or none."""

from __future__ import annotations

import shutil
import zlib
from collections.abc import Mapping, Sequence
from threading import Lock
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from modelindex.errors import BusyError
from modelindex.paths import is_within
from modelindex.schema import Crawl
from modelindex.warehouse import retention
from modelindex.warehouse.manifest import CRAWLS, FORMAT_VERSION, LEDGER, Manifest, Part, Parts
from modelindex.warehouse.store import Store
from modelindex.warehouse.tables_sql import sources_for_script, write_script

if TYPE_CHECKING:
    from modelindex.warehouse.parts import PartWriter


class Transaction:
    def __init__(self, store: Store, base: Manifest) -> None:
        self.store, self.base, self.manifest = store, base, base
        self.crawl_id = base.crawl_id + 1
        self.name = store.backend.folder_for(base.commit + 1)
        self.folder = store.backend.new_draft()
        self._lock = Lock()
        self._parts: PartWriter | None = None

    def __enter__(self) -> Transaction:
        return self

    def __exit__(self, *_: object) -> None:
        if self._parts:
            self._parts.abandon()
        shutil.rmtree(self.folder, ignore_errors=True)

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
        return self.store.path(self.base.ledger).read_bytes() if self.base.ledger else None

    def write(self, tables: Mapping[str, object]) -> None:
        """Add Arrow batches, from any thread."""
        for table, batch in tables.items():
            with self._lock:
                if self._parts is None:
                    from modelindex.warehouse.parts import PartWriter

                    self._parts = PartWriter(self.folder)
            self._parts.write(table, batch)

    def commit_crawl(self, crawl: Crawl, ledger: bytes | None, live_rows: int, retired_rows: int) -> None:
        while True:
            unmended = self.base.roots_to_mend
            to_mend = [root for root in unmended if not any(is_within(root, done) for done in crawl.roots)]
            manifest = replace(
                self._with_new_parts(ledger),
                crawl_id=crawl.crawl_id,
                roots_to_mend=to_mend,
                lost_crawls=self.base.lost_crawls + ([crawl.crawl_id] if to_mend else []),
                live_rows=live_rows,
                retired_rows=self.base.retired_rows + retired_rows,
            )
            try:
                return self.commit(manifest, msgspec.json.encode(crawl) + b"\n")
            except BusyError:
                if not self._rebase():
                    raise

    def _rebase(self) -> bool:
        """A crawl's work still holds after `verify` or a compaction has committed, but not after another crawl."""
        old, new = self.base, self.store.require_manifest()
        if new.commit <= old.commit or (new.crawl_id, new.ledger) != (old.crawl_id, old.ledger):
            return False
        self.base = replace(new, roots=old.roots, keep_days=old.keep_days)
        self.name = self.store.backend.folder_for(new.commit + 1)
        for name in (CRAWLS, LEDGER):  # they are written again, and the cache may link to them
            (self.folder / name).unlink(missing_ok=True)
        return True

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
        backend = self.store.backend
        log = self._add_file(CRAWLS, self.store.crawl_log(manifest) + new_crawls)
        manifest = replace(manifest, format_version=FORMAT_VERSION, commit=self.base.commit + 1, log=log)
        manifest.sources = sources_for_script(manifest)
        write_script(backend, manifest, self.folder)
        backend.stage(self.folder, self.name)
        manifest.etags = {part.name: etag for part in manifest.all_parts() if (etag := backend.etag(part.name))}
        if not backend.publish(self.folder, manifest.commit, manifest.encode()):
            raise BusyError(f"another crawl or host wrote to {self.store.name} meanwhile: run this again")
        self.manifest = manifest
