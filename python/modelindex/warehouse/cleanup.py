"""Deleting what no reader can still need."""

import re
import time
from collections import defaultdict
from contextlib import suppress

from modelindex.warehouse import backend
from modelindex.warehouse.manifest import LEDGER, Manifest, commit_name
from modelindex.warehouse.store import DamagedWarehouseError, Store

_FOLDER = re.compile(r"([0-9]{8})|data-([0-9]{8})-[0-9a-f]{16}")


def clean_up(store: Store, before: Manifest, after: Manifest) -> None:
    """After a writer has taken the warehouse from one state to another."""
    folders = defaultdict(list)
    for found in filter(None, map(_FOLDER.fullmatch, store.backend.folders())):
        if (commit := int(found[1] or found[2])) <= after.commit:  # a later one may still be written
            folders[commit].append(found[0])
    recent, current = _recent_commits(store), after.files()
    # No reader opens a ledger. The last but one stays, for a copy that began before the last commit.
    ledgers = {part.name for part in (before.ledger, after.ledger) if part}
    # A commit takes its older files from the one before it, so the first that readers may hold names all of them.
    is_any_expired = min(folders, default=recent[0]) < recent[0]
    held = next(filter(None, (_files(store, commit) for commit in recent)), current) if is_any_expired else current

    doomed = {}
    for commit, names in folders.items():
        if commit < recent[0]:
            needed = held | current
        else:  # with more than one upload, the others are of writers that were killed or came second
            needed = _files(store, commit) if sum(name.startswith("data-") for name in names) > 1 else set()
        for folder in names:
            if needed or before.ledger != after.ledger:
                doomed[folder] = [
                    file
                    for file in filter(backend.is_own, store.backend.files(folder))
                    if (name := f"{folder}/{file}") not in ledgers
                    and (file == LEDGER or (needed and name not in needed))
                ]
    store.backend.remove(doomed)


def _recent_commits(store: Store) -> list[int]:
    """Oldest first, from the one that was the newest when the grace period began."""
    commits = store.commit_numbers()
    for place in reversed(range(len(commits))):
        if time.time() - store.backend.modified(commit_name(commits[place])) > backend.GRACE_SECONDS:
            return commits[place:]
    return commits or [0]


def _files(store: Store, commit: int) -> set[str]:
    """None are known of a commit whose manifest is lost."""
    with suppress(DamagedWarehouseError):
        if manifest := store.manifest(commit):
            return manifest.files()
    return set()
