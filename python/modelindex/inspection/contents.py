"""All that a stored file holds: a model, or the models of an archive at any depth."""

from collections.abc import Callable
from contextlib import nullcontext
from threading import Semaphore

from modelindex._native import Archive, has_model_suffix, hub_origin
from modelindex.errors import DamagedError, RefusedError, UnreadableError
from modelindex.inspection.checksums import add_checksums
from modelindex.inspection.reading import Inner, Outcome, explain, read_file
from modelindex.paths import INSIDE
from modelindex.storage.archives import member_of, open_archive
from modelindex.storage.folder import ModelFile

MOST_MODELS = 200_000
MOST_NESTED_ARCHIVES = 10_000
_MEMBER_COST = 256 << 10
"""The time that a member may add, in bytes: many small models compress to next to nothing."""
_LARGE_ARCHIVE = 32 << 20
_large_archives = Semaphore(2)
"""Each may fill gigabytes of temporary files, so few threads may have one open."""


class Contents:
    """Reads one stored file. `expect` hears of work that the file's own size does not foretell, in bytes."""

    def __init__(self, checksum: bool = False, expect: Callable[[int], None] = lambda size: None) -> None:
        self._checksum, self._expect = checksum, expect
        self._models = self._archives = 0

    def read(self, file: ModelFile, depth: int = 1) -> Outcome:
        outcome = read_file(file)
        if outcome.model and self._checksum:
            add_checksums(file, outcome.model, self._expect)
        elif outcome.role == "archive":
            try:
                with _large_archives if depth == 1 and file.source.size > _LARGE_ARCHIVE else nullcontext():
                    self._read_archive(open_archive(file, str(outcome.note), depth), outcome, depth)
            except UnreadableError as error:
                if depth > 1:
                    raise
                # With no members in the outcome, the tables keep those of the last crawl.
                return Outcome(role="archive", failure="unreadable", note=str(error))
            except Exception as error:
                outcome.failure, outcome.note = explain(error)
        return outcome

    def _read_archive(self, archive: Archive, outcome: Outcome, depth: int) -> None:
        """What was read before a fault stays in the outcome."""
        names = _without_hub_blobs(archive, archive.candidates())
        members: dict[str, Outcome] = {}
        try:
            for name in names:
                members[name] = self._read_member(archive, name, depth)
        finally:
            outcome.inner = _flatten(archive, members)
        archive.check_complete()
        if self._checksum and any(row.outcome.model for row in outcome.inner):
            blamed = {row.name for row in outcome.inner if row.outcome.role != "archive"}
            if corrupt := set(archive.corrupt_members()) - blamed:
                raise DamagedError(f"the member {min(corrupt)} fails its CRC")
        for name, member in members.items():
            if member.failure and not _gets_a_row(name, member):
                outcome.failure, outcome.note = member.failure, f"{name}: {member.note}"
                break

    def _read_member(self, archive: Archive, name: str, depth: int) -> Outcome:
        if self._models > MOST_MODELS:
            raise RefusedError(f"it holds more than {MOST_MODELS:,} models")
        if self._archives > MOST_NESTED_ARCHIVES:
            raise RefusedError(f"it holds more than {MOST_NESTED_ARCHIVES:,} archives")
        self._expect(_MEMBER_COST)
        try:
            outcome = self.read(member_of(archive, name), depth + 1)
        except (DamagedError, RefusedError) as error:
            outcome = Outcome()
            outcome.failure, outcome.note = explain(error)
        self._models += outcome.model is not None
        self._archives += outcome.role == "archive"
        outcome.watched = []  # the archive is read again as a whole
        return outcome


def _without_hub_blobs(archive: Archive, names: list[str]) -> list[str]:
    """In a packed Hugging Face cache, a blob is read under the name that links to it."""
    blobs = {found[0] for name in names if hub_origin(name) and (found := archive.find(name)) and "/blobs/" in found[0]}
    return [name for name in names if name not in blobs]


def _companions(name: str, member: Outcome) -> list[str]:
    folder, slash, _ = name.rpartition("/")
    return [folder + slash + claim for claim in member.claims]


def _gets_a_row(name: str, member: Outcome) -> bool:
    return bool(member.model or member.role == "archive" or (member.failure and has_model_suffix(name)))


def _flatten(archive: Archive, members: dict[str, Outcome]) -> list[Inner]:
    """The members that get rows: models, their companions and archives."""
    listed = {name: member for name, member in members.items() if _gets_a_row(name, member)}
    for name, member in members.items():
        for companion in _companions(name, member):
            listed.setdefault(companion, Outcome())
    rows = []
    for name, member in listed.items():
        if found := archive.find(name):
            real_name, size, modified, crc32 = found
            nested, member.inner = member.inner, []
            rows.append(Inner(name, real_name, size, modified, crc32, member))
            for row in nested:
                row.name, row.real_name = name + INSIDE + row.name, real_name + INSIDE + row.real_name
            rows += nested
    return rows
