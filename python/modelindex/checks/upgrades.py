"""What breaks if we upgrade: the models that the present runtime loads and a newly named one refuses, by cause."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations

from duckdb import DuckDBPyConnection

from modelindex.checks.context import EVERYWHERE, load_calls, resolve_runtimes
from modelindex.checks.findings import Cause, Upgrade
from modelindex.checks.policy import Policy
from modelindex.checks.runtimes import Runtime, register_runtimes

_COMPARED = """
    CREATE OR REPLACE TEMP TABLE compared AS
    SELECT path, model,
        path IN (SELECT path FROM upgrade_refusals WHERE runtime = $old) AS was_refused,
        path IN (SELECT path FROM upgrade_refusals WHERE runtime = $new) AS is_refused
    FROM (SELECT path FROM judged WHERE runtime = $old INTERSECT SELECT path FROM judged WHERE runtime = $new)
    JOIN policy.owners USING (path)
    WHERE list_contains($scopes, 0) OR path IN (SELECT path FROM policy.matches WHERE list_contains($scopes, scope))"""
_COUNTS = """
    SELECT count(DISTINCT model), count(DISTINCT model) FILTER (is_refused AND NOT was_refused),
        count(DISTINCT model) FILTER (was_refused AND NOT is_refused)
    FROM compared"""
_CAUSES = """
    WITH breaking AS (FROM upgrade_refusals JOIN compared USING (path) WHERE runtime = $new AND NOT was_refused),
    subjects AS (
        SELECT reason, list((subject, models) ORDER BY models DESC, subject) AS subjects
        FROM (SELECT reason, subject, count(DISTINCT model) AS models FROM breaking GROUP BY ALL) GROUP BY reason
    )
    SELECT reason, count(DISTINCT model) AS models, any_value(subjects), min(path), arg_min(message, (path, subject))
    FROM breaking JOIN subjects USING (reason) GROUP BY reason ORDER BY models DESC, reason"""


def compare_runtimes(connection: DuckDBPyConnection, policy: Policy, given: Sequence[Runtime]) -> list[Upgrade]:
    """It replaces the views of `register_runtimes`, so it comes after the rules."""
    pairs = list(_pairs(policy, given))
    if not pairs:
        return []
    register_runtimes(connection, (runtime for old, new, _ in pairs for runtime in (old, new)), load_calls(policy))
    connection.execute("CREATE TEMP TABLE upgrade_refusals AS FROM refusals")
    upgrades = []
    for old, new, scopes in pairs:
        connection.execute(_COMPARED, {"old": old.name, "new": new.name, "scopes": scopes})
        ((models, breaks, mends),) = connection.execute(_COUNTS).fetchall()
        rows = connection.execute(_CAUSES, {"new": new.name}).fetchall()
        causes = [Cause(reason, count, dict(subjects), *example) for reason, count, subjects, *example in rows]
        upgrades += [Upgrade(old.name, new.name, models, breaks, mends, causes)] if models else []
    return upgrades


def _pairs(policy: Policy, given: Sequence[Runtime]) -> Iterator[tuple[Runtime, Runtime, list[int]]]:
    """Each given runtime with the policy's of its kind, and with the older ones that were given."""
    scoped = resolve_runtimes(policy, []) if given else []
    present = {runtime.name: runtime for _, runtime in scoped}
    for new in given:
        for old in present.values():
            if _are_alternatives(old, new):
                yield old, new, [scope for scope, runtime in scoped if runtime.name == old.name]
    for old, new in combinations(sorted(given, key=_release), 2):
        if _are_alternatives(old, new) and old.name not in present and new.name not in present:
            yield old, new, [EVERYWHERE]


def _are_alternatives(old: Runtime, new: Runtime) -> bool:
    first, second = ({it.name.replace("tflite-runtime", "litert") for it in each.loaders} for each in (old, new))
    return old.name != new.name and bool(first & second)


def _release(runtime: Runtime) -> tuple[bool, list[int]]:
    """LiteRT is the later name of tflite-runtime, and counts from 1 again."""
    loader = runtime.loaders[0]
    return loader.name == "litert", [*map(int, re.findall(r"\d+", loader.facts.release or ""))]
