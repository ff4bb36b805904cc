"""What a check's verdict on runtimes covers: the calls that it stands for, and the models that it leaves open."""

from collections.abc import Iterable

from duckdb import DuckDBPyConnection

from modelindex.checks.runtimes import Runtime
from modelindex.checks.runtimes.load_calls import merged, name_call


def name_calls(connection: DuckDBPyConnection, runtimes: Iterable[Runtime]) -> dict[str, list[str]]:
    loaders = {(runtime.name, loader.name): loader for runtime in runtimes for loader in runtime.loaders}
    rows = connection.execute(
        """SELECT DISTINCT runtime, loader, format, calls
           FROM runtime_models JOIN policy.runtimes USING (path) JOIN runtimes USING (runtime, loader)
           WHERE list_contains(formats, format)"""
    )
    named: dict[str, set[str]] = {}
    for runtime, loader, format, calls in rows.fetchall():
        call = merged(calls, [loaders[runtime, loader].call])
        named.setdefault(runtime, set()).add(name_call(loader, format, call))
    return {runtime: sorted(calls) for runtime, calls in sorted(named.items())}


def count_conditions(connection: DuckDBPyConnection) -> dict[str, int]:
    """The models that load only under each condition, the commonest first."""
    rows = connection.execute(
        """SELECT condition, count(DISTINCT model)
           FROM policy.conditions ANTI JOIN policy.refusals USING (path, runtime) JOIN policy.owners USING (path)
           GROUP BY condition ORDER BY 2 DESC, 1"""
    )
    return dict(rows.fetchall())


def count_unjudged(connection: DuckDBPyConnection) -> dict[str, int]:
    """The models with weights that no runtime was asked about, each under one format of those."""
    rows = connection.execute(
        """SELECT format, count(*)
           FROM (SELECT min(format) AS format FROM policy.unjudged JOIN policy.owners USING (path) GROUP BY model)
           GROUP BY format ORDER BY 2 DESC, 1"""
    )
    return dict(rows.fetchall())
