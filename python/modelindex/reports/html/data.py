"""The page's data, as named blocks that it unpacks only when it needs them."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, get_args

from duckdb import DuckDBPyConnection
from msgspec import Raw

from modelindex._native import __version__
from modelindex.checks.findings import CheckResult
from modelindex.reports.html.findings import Group, count_gone, footnotes, group_findings
from modelindex.schema import Aspect, Crawl

Block = tuple[str, object]

_SQL = Path(__file__).with_name("sql")
_BLOCK_SIZE = 1000


class Fleet(NamedTuple):
    """What a report is about."""

    connection: DuckDBPyConnection
    crawls: list[Crawl]
    """Those whose states are kept, up to the one that is shown."""
    since: Crawl | None
    now: CheckResult
    before: CheckResult | None
    unoptimized: set[str]


class Kind(NamedTuple):
    """All that the charts and filters ask of a model. A large fleet has few kinds."""

    format: str
    version: str | None
    status: str
    change: str | None
    optimized: bool | None
    groups: tuple[int, ...]


def blocks(fleet: Fleet) -> Iterator[Block]:
    since = (fleet.since or fleet.crawls[-1]).crawl_id
    groups = group_findings(fleet.now, fleet.before)
    _run(fleet, "setup")
    rows = _run(fleet, "models", since=since).fetchall()
    kinds, kind_of_row = _sort_into_kinds(rows, groups, fleet.unoptimized)
    trend = [point for (point,) in _run(fleet, "trend", first=fleet.crawls[0].crawl_id).fetchall()]
    yield "summary", _summary(fleet, groups) | {"kinds": kinds, "trend": trend}

    columns = {name: [row[at] for row in rows] for at, name in enumerate(["path", "size", "parameters", "modified"])}
    yield "models", columns | {"kind": kind_of_row}
    row_of = {path: row for row, path in enumerate(columns["path"])}
    for number, group in enumerate(groups):
        found = [
            {"path": it.path, "row": row_of.get(it.path), "message": it.message, "fix": it.fix} for it in group.findings
        ]
        yield f"findings-{number}", found
    yield from _in_blocks("facts", _run(fleet, "facts", since=since, aspects=list(get_args(Aspect))))
    yield from _in_blocks("contents", _run(fleet, "contents"))


def _summary(fleet: Fleet, groups: list[Group]) -> dict[str, object]:
    def brief(crawl: Crawl) -> dict[str, object]:
        return {"id": crawl.crawl_id, "at": int(crawl.finished_at.timestamp())}

    return {
        "version": __version__,
        "blockSize": _BLOCK_SIZE,
        "crawl": brief(fleet.crawls[-1]),
        "since": fleet.since and brief(fleet.since),
        "roots": [root for (root,) in _run(fleet, "roots").fetchall()],
        "resolved": count_gone(fleet.now, fleet.before),
        "notes": footnotes(fleet.now.summary),
        "groups": [
            {
                "rule": group.rule,
                "severity": group.severity,
                "isNew": group.is_new,
                "about": fleet.now.rules[group.rule].summary,
                "findings": len(group.findings),
            }
            for group in groups
        ],
    }


def _sort_into_kinds(
    rows: list[tuple[Any, ...]], groups: list[Group], unoptimized: set[str]
) -> tuple[list[dict[str, Any]], list[int]]:
    """The kinds with their totals, and each row's kind."""
    groups_of: dict[str, tuple[int, ...]] = defaultdict(tuple)
    for number, group in enumerate(groups):
        for path in {finding.path for finding in group.findings}:
            groups_of[path] += (number,)
    numbers: dict[Kind, int] = {}
    kinds: list[dict[str, Any]] = []
    kind_of_row = []
    for path, *_, room, format, version, status, change, can_be_optimized in rows:
        optimized = path not in unoptimized if can_be_optimized else None
        kind = Kind(format, version, status, change, optimized, groups_of[path])
        number = numbers.setdefault(kind, len(kinds))
        if number == len(kinds):
            kinds.append(kind._asdict() | {"models": 0, "bytes": 0})
        kinds[number]["models"] += 1
        kinds[number]["bytes"] += room
        kind_of_row.append(number)
    return kinds, kind_of_row


def _in_blocks(name: str, result: DuckDBPyConnection) -> Iterator[Block]:
    for number, rows in enumerate(iter(lambda: result.fetchmany(_BLOCK_SIZE), [])):
        yield f"{name}-{number}", [Raw(text) for (text,) in rows]


def _run(fleet: Fleet, name: str, **parameters: object) -> DuckDBPyConnection:
    return fleet.connection.execute((_SQL / f"{name}.sql").read_text(encoding="utf-8"), parameters or None)
