"""The schema `policy`: what rules know besides the facts. docs/policy.md lists its tables."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path

import msgspec
from duckdb import DuckDBPyConnection
from msgspec.structs import replace

from modelindex import globs
from modelindex.checks.imports import standing
from modelindex.checks.policy import Policy, Settings, Target, blaming
from modelindex.checks.runtimes import Runtime, register_runtimes, resolve_runtime
from modelindex.checks.runtimes.dropped import dropped_calls
from modelindex.checks.runtimes.load_calls import Calls, LoadCall, call_of
from modelindex.checks.runtimes.releases import runtimes_of
from modelindex.formats import FORMATS
from modelindex.models import models_once
from modelindex.paths import spell
from modelindex.warehouse.engine import literal, open_engine

EVERYWHERE = 0
"""The scope of the policy's top level. Targets count from 1."""

Scoped = list[tuple[int, Runtime]]


def resolve_runtimes(policy: Policy, given: Sequence[str]) -> Scoped:
    """Those that are given stand in for the policy's own, but not for its targets'."""
    with blaming(policy.file):
        scoped = [
            (number, resolve_runtime(spec, policy.folder))
            for number, scope in scopes(policy)
            for spec in scope.runtimes
            if number != EVERYWHERE or not given
        ]
    return [*((EVERYWHERE, resolve_runtime(spec)) for spec in given), *scoped]


def scopes(policy: Policy) -> list[tuple[int, Settings | Target]]:
    return [(EVERYWHERE, policy.settings), *enumerate(policy.settings.targets, 1)]


def scope_condition(policy: Policy, scope: int) -> str:
    """SQL on `path`."""
    if scope == EVERYWHERE:
        return "true"
    with blaming(policy.file):
        return " OR ".join(glob_condition(it, spell(policy.folder)) for it in policy.settings.targets[scope - 1].paths)


def load_calls(policy: Policy) -> Calls:
    """They hold for every runtime, so that one which is tried out is called as the present one is."""
    calls = ((number, call_of(scope)) for number, scope in scopes(policy))
    return [(scope_condition(policy, number), call) for number, call in calls if call != LoadCall()]


def narrow_policy(policy: Policy, path: str) -> Policy:
    """What the policy asks of that path, asked of any file, and with no finding excused by a waiver or a baseline."""
    with open_engine() as connection:
        count = f"SELECT count(*) FROM (SELECT {literal(path)} AS path) WHERE"
        targets = [
            replace(target, paths=["/**", "*://**"])
            for target in policy.settings.targets
            if any(select_matching(connection, count, glob, policy) for glob in target.paths)
        ]
    return replace(policy, settings=replace(policy.settings, targets=targets, waivers=[], baseline=""))


def register_policy(
    connection: DuckDBPyConnection, policy: Policy, runtimes: Scoped, now: datetime, on_paths: bool
) -> None:
    settings = policy.settings
    connection.execute(f"CREATE SCHEMA policy; {models_once()}")
    _register_latest_refusals(connection)
    register_runtimes(connection, (runtime for _, runtime in runtimes), load_calls(policy))
    create_table(
        connection,
        "settings",
        "file VARCHAR, now TIMESTAMPTZ, stale_seconds BIGINT, on_paths BOOLEAN",
        [(policy.file and spell(policy.file), now, settings.stale_after.total_seconds(), on_paths)],
    )
    create_table(
        connection,
        "scope_runtimes",
        "scope INTEGER, runtime VARCHAR, loads_prepacked BOOLEAN",
        ((number, runtime.name, _loads_prepacked(runtime)) for number, runtime in runtimes),
    )
    create_table(
        connection,
        "minimums",
        "scope INTEGER, name VARCHAR, minimum VARCHAR",
        ((number, *minimum) for number, scope in scopes(policy) for minimum in scope.minimum_versions.items()),
    )
    names = connection.execute("SELECT DISTINCT name FROM stored.imports WHERE NOT starts_with(name, '__torch__.')")
    standings = ((name, standing(name, settings.allowed_imports)) for (name,) in names.fetchall())
    unexpected = [row for row in standings if row[1] != "allowed"]
    create_table(connection, "unexpected_imports", "name VARCHAR, reach VARCHAR", unexpected)
    create_table(
        connection, "dropped_calls", "format VARCHAR, call VARCHAR, message VARCHAR", dropped_calls(connection)
    )
    _register_targets(connection, policy)
    connection.execute(Path(__file__).with_suffix(".sql").read_text(encoding="utf-8"))
    _register_budgets(connection, policy)
    for name in ("refusals", "failing_calls", "conditions"):  # with `WHERE false`, DuckDB does not work the view out
        connection.execute(
            f"""CREATE TABLE policy.{name} AS
                FROM main.{name} SEMI JOIN policy.runtimes USING (path, runtime) WHERE {bool(runtimes)}"""
        )


def _register_budgets(connection: DuckDBPyConnection, policy: Policy) -> None:
    limits = ((number, *limit) for number, scope in scopes(policy) for limit in scope.limits())
    create_table(connection, "limits", "scope INTEGER, budget VARCHAR, stated VARCHAR, most DOUBLE", limits)
    connection.execute(Path(__file__).with_name("budgets.sql").read_text(encoding="utf-8"))


def _register_latest_refusals(connection: DuckDBPyConnection) -> None:
    """What today's scikit-learn and numpy refuse, whichever runtimes are named."""
    columns = "path VARCHAR, runtime VARCHAR, reason VARCHAR, subject VARCHAR, message VARCHAR, fix VARCHAR"
    connection.execute(f"CREATE TABLE policy.latest_refusals ({columns})")
    if connection.execute("SELECT 1 FROM stored.live_artifacts WHERE format = 'pickle' LIMIT 1").fetchall():
        latest = ([*runtimes_of(name).values()][-1] for name in FORMATS["pickle"].loaders)
        register_runtimes(connection, latest, where="format = 'pickle'")
        connection.execute("INSERT INTO policy.latest_refusals FROM refusals")


def create_table(connection: DuckDBPyConnection, name: str, columns: str, rows: Iterable[Sequence[object]]) -> None:
    """Through JSON, which is many times quicker than a parameter for each value."""
    typed = (column.split() for column in columns.split(", "))
    cells = ", ".join(f'(cells ->> {index})::{kind} AS "{column}"' for index, (column, kind) in enumerate(typed))
    document = literal(msgspec.json.encode(list(rows)).decode())
    connection.execute(f"CREATE TABLE policy.{name} AS SELECT {cells} FROM unnest({document}::JSON::JSON[]) t(cells)")


def select_matching(connection: DuckDBPyConnection, statement: str, glob: str, policy: Policy) -> int:
    """Run a statement that ends in WHERE or AND on the paths that a glob matches. Gives its count of rows."""
    with blaming(policy.file):
        condition = glob_condition(glob, spell(policy.folder))
    ((count,),) = connection.execute(f"{statement} {condition}").fetchall()
    return int(count)


def glob_condition(glob: str, folder: str) -> str:
    """SQL on `path`. The folders above a checkout must not decide what matches inside it."""
    inside, outside = (f"regexp_matches(path, {literal(globs.regex(glob, folder, below))})" for below in (folder, ""))
    return f"({outside} AND ({inside} OR NOT starts_with(path, {literal(folder.rstrip('/') + '/')})))"


def _register_targets(connection: DuckDBPyConnection, policy: Policy) -> None:
    connection.execute(
        f"""CREATE TABLE policy.matches (path VARCHAR, scope INTEGER);
            CREATE {"TABLE" if policy.settings.targets else "VIEW"} policy.paths AS
            SELECT path FROM artifacts UNION ALL SELECT path FROM files WHERE role <> 'artifact' AND unread
                OR role = 'skipped'"""
    )
    if policy.settings.targets:
        connection.execute(
            """INSERT INTO policy.paths
               SELECT model FROM models ANTI JOIN artifacts ON path = model WHERE models.status = 'incomplete'"""
        )
    rows = []
    for number, target in enumerate(policy.settings.targets, 1):
        insert = f"INSERT INTO policy.matches SELECT path, {number} FROM policy.paths WHERE"
        for glob in target.paths:
            rows.append((number, target.name, target.mobile, glob, select_matching(connection, insert, glob, policy)))
    columns = "scope INTEGER, target VARCHAR, mobile BOOLEAN, pattern VARCHAR, matches BIGINT"
    create_table(connection, "globs", columns, rows)


def _loads_prepacked(runtime: Runtime) -> bool:
    return all(loader.facts.features.get("prepacked", True) for loader in runtime.loaders)
