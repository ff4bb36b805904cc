"""The page's data, as named blocks that it unpacks only when it needs them."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, get_args

from duckdb import DuckDBPyConnection
from msgspec import Raw

from modelindex._native import __version__
from modelindex.checks.findings import CheckResult
from modelindex.models import models_once
from modelindex.reports.html.findings import Group, count_gone, footnotes, group_findings
from modelindex.schema import Aspect, Crawl
from modelindex.warehouse.differences import gather, path_ranges
from modelindex.warehouse.queries import run_query, with_saved_queries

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
    fleet.connection.execute(models_once())
    _run(fleet, "setup")
    rows = _run(fleet, "models", since=since).fetchall()
    model_of = dict(fleet.connection.execute("SELECT path, model FROM model_files").fetchall())
    kinds, kind_of_row = _sort_into_kinds(rows, groups, fleet.unoptimized, model_of)
    trend = [point for (point,) in _run(fleet, "trend", first=fleet.crawls[0].crawl_id).fetchall()]
    yield "summary", _summary(fleet, groups) | {"kinds": kinds, "trend": trend} | _storage(fleet)

    names = ["path", "size", "parameters", "modified", "architecture", "name"]
    columns = {name: [row[at] for row in rows] for at, name in enumerate(names)}
    yield "models", columns | {"kind": kind_of_row}
    row_of = {path: row for row, path in enumerate(columns["path"])}
    for number, group in enumerate(groups):
        found = [
            {"path": it.path, "row": row_of.get(model_of.get(it.path, it.path)), "message": it.message, "fix": it.fix}
            for it in group.findings
        ]
        yield f"findings-{number}", found
    ranges = path_ranges(fleet.connection, "crawl_id > $since", {"since": since})
    parameters = {"since": since, "aspects": list(get_args(Aspect))}
    gather(fleet.connection, "first_differences", _sql("differences"), ranges, parameters)
    yield from _in_blocks("facts", _run(fleet, "facts"))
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


def _storage(fleet: Fleet) -> dict[str, object]:
    """For each folder and age: its name, its bytes, and those of training state."""
    return {
        f"{by}s": run_query(fleet.connection, f"storage-by-{by}")
        .select(by, "size_bytes", "training_state_bytes")
        .fetchall()
        for by in ("folder", "age")
    }


def _sort_into_kinds(
    rows: list[tuple[Any, ...]], groups: list[Group], unoptimized: set[str], model_of: dict[str, str]
) -> tuple[list[dict[str, Any]], list[int]]:
    """The kinds with their totals, and each row's kind."""
    groups_of: dict[str, tuple[int, ...]] = defaultdict(tuple)
    for number, group in enumerate(groups):
        for path in {model_of.get(finding.path, finding.path) for finding in group.findings}:
            groups_of[path] += (number,)
    slow = {model_of.get(path) for path in unoptimized}
    numbers: dict[Kind, int] = {}
    kinds: list[dict[str, Any]] = []
    kind_of_row = []
    for path, *_, room, format, version, status, change, is_deployable in rows:
        optimized = False if path in slow else is_deployable or None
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
    return fleet.connection.execute(_sql(name), parameters or None)


def _sql(name: str) -> str:
    return with_saved_queries((_SQL / f"{name}.sql").read_text(encoding="utf-8"))
