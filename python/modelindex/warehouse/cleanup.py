"""Deleting what no reader can still need. Only names that modelindex itself gives are ever deleted."""

import os
import re
import time
import zlib
from contextlib import suppress
from pathlib import Path

from modelindex.warehouse.manifest import CRAWLS, LEDGER, MANIFEST, SOURCES, TABLES_SQL, commit_name
from modelindex.warehouse.store import DamagedWarehouseError, Store

GRACE_SECONDS = 3 * 24 * 3600
"""How long a connection's snapshot stays readable after a commit has replaced it."""

_PART = re.compile(r"[a-z_]+\.(\d+|history)\.parquet")
_DRAFT = re.compile(r"draft-([0-9a-f]{8})-[0-9a-f]{16}")


def new_draft(store: Store) -> Path:
    folder = store.commits / f"draft-{_host()}-{os.urandom(8).hex()}"
    folder.mkdir()
    return folder


def remove_draft(folder: Path) -> None:
    _remove_own_files(folder, keep=set())


def remove_abandoned(store: Store) -> None:
    """The drafts of killed crawls. The lock proves that of this host's drafts; another host's must be days old."""
    for folder in store.commits.glob("draft-*"):
        draft = _DRAFT.fullmatch(folder.name)
        with suppress(OSError):
            if draft and (draft[1] == _host() or _is_old(folder)):
                # If its writer is alive after all, it now fails to commit, rather than commit a part of its files.
                remove_draft(folder.rename(folder.with_name(f"draft-{_host()}-{os.urandom(8).hex()}")))


def remove_replaced(store: Store) -> None:
    """The files that no commit of the last few days refers to."""
    expired, recent = store.commit_numbers(), []
    while expired:
        recent.append(expired.pop())
        folder = store.commits / commit_name(recent[-1])
        # The first old one was the newest when the grace period began.
        if _is_old(folder / MANIFEST if (folder / MANIFEST).exists() else folder):
            break
    if expired:
        keep = set()
        for commit in recent:
            with suppress(DamagedWarehouseError):
                keep |= manifest.files() if (manifest := store.manifest(commit)) else set()
        for commit in expired:
            _remove_own_files(store.commits / commit_name(commit), keep)


def remove_old_ledgers(store: Store) -> None:
    """No reader opens a ledger. The last but one stays, for a copy that began before the last commit."""
    for ledger in sorted(store.commits.glob(f"{'[0-9]' * 8}/{LEDGER}"))[:-2]:
        ledger.unlink(missing_ok=True)


def _remove_own_files(folder: Path, keep: set[str]) -> None:
    with suppress(OSError):
        for path in folder.iterdir():
            is_own = path.name in (MANIFEST, CRAWLS, LEDGER, SOURCES, TABLES_SQL) or _PART.fullmatch(path.name)
            if is_own and f"{folder.name}/{path.name}" not in keep:
                path.unlink()
        folder.rmdir()


def _is_old(path: Path) -> bool:
    return time.time() - path.stat().st_mtime > GRACE_SECONDS


def _host() -> str:
    return f"{zlib.crc32(os.fsencode(os.uname().nodename)):08x}"
