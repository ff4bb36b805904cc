"""A baseline: the findings that a fleet already had, which fail no check."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import msgspec
from duckdb import DuckDBPyConnection
from msgspec import Struct

from modelindex.checks.findings import Key
from modelindex.checks.reading import read_text
from modelindex.errors import UsageError
from modelindex.paths import spell
from modelindex.storage.urls import Url
from modelindex.storage.writing import replacing

VERSION = 1
_NUMBERED = re.compile(r"(?i)(?<![a-z])(checkpoint|ckpt|epoch|step|iter(ation)?)[-_=]?\d[^/]*")
_OF_A_WHOLE_RUN = {
    "unexpected-import", "incompatible-runtime", "failing-call", "outdated-version", "unoptimized", "unjudged",
    "wrong-format", "duplicate",
}  # fmt: skip
"""The rules that judge how a run saves. Damage befalls one checkpoint, so it is news in the next."""


class _Entry(Struct, omit_defaults=True, gc=False):
    rule: str
    path: str
    subject: str = ""


class _Baseline(Struct):
    """The output of `check --format json` is one, too."""

    findings: list[_Entry]
    schema_version: int = VERSION


def read_baseline(file: Path | Url) -> set[Key]:
    if not file.exists() and not os.path.lexists(file):
        raise UsageError(f"there is no baseline {file}: add --write-baseline to record the present findings in it")
    text = read_text(file, "baseline", most_mib=1024)
    try:
        baseline = msgspec.json.decode(text, type=_Baseline) if text.strip() else _Baseline([])
    except msgspec.DecodeError as error:
        raise UsageError(f"{file} is not a baseline ({error}): restore it, or delete it and write it anew") from None
    if baseline.schema_version > VERSION:
        raise UsageError(f"the baseline {file} was written by a newer modelindex: upgrade this one")
    folder = _folder(file)
    return {(entry.rule, _absolute(entry.path, folder), entry.subject) for entry in baseline.findings}


def write_baseline(file: Path | Url, keys: Iterable[Key]) -> None:
    """Sorted, a finding to a line, for version control. Paths below the file's folder move along with a checkout."""
    folder = _folder(file)
    entries = sorted((path.removeprefix(folder), rule, subject) for rule, path, subject in keys)
    lines = (b"\n  " + msgspec.json.encode(_Entry(rule, path, subject)) for path, rule, subject in entries)
    with replacing(file) as draft:
        draft.write_bytes(b'{"schema_version": %d, "findings": [%s\n]}\n' % (VERSION, b",".join(lines)))


def follow_moves(connection: DuckDBPyConnection, keys: set[Key]) -> dict[Key, set[Key]]:
    """For each finding whose model has moved since, what it is called at each later path."""
    if not keys:
        return {}
    moves = connection.execute(
        "SELECT list((moved_from, path)) FROM changes WHERE change = 'moved' GROUP BY crawl_id ORDER BY crawl_id"
    )
    earlier: dict[str, set[str]] = {}
    for (pairs,) in moves.fetchall():
        earlier |= {new: {old, *earlier.get(old, ())} for old, new in pairs}
    later = defaultdict(set)
    for new, olds in earlier.items():
        for old in olds:
            later[old].add(new)
    return {
        (rule, path, subject): {(rule, new, subject) for new in later[path]}
        for rule, path, subject in keys
        if path in later
    }


def follow_rotation(known: set[Key], present: set[Key]) -> set[Key]:
    """`known`, with a finding in one checkpoint of a run standing for the same in the run's present ones."""
    runs = {_run(key) for key in known}
    rotated = {key for key in present if _run(key) in runs}
    ongoing = {_run(key) for key in rotated}
    return {key for key in known if _run(key) not in ongoing} | rotated


def _run(key: Key) -> Key:
    rule, path, subject = key
    if rule not in _OF_A_WHOLE_RUN:
        return key
    return rule, _NUMBERED.sub(lambda name: re.sub(r"\d+", "0", name[0]), path), subject


def _folder(file: Path | Url) -> str:
    return spell(file.parent).rstrip("/") + "/"


def _absolute(path: str, folder: str) -> str:
    return path if path.startswith("/") or "://" in path else folder + path.removeprefix("./")
