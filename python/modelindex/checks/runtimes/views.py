"""The views `runtimes`, `judged`, `refusals`, `failing_calls` and `conditions`.

A fleet has millions of needs but few distinct ones. SQL lists them, each distinct one is judged once for each runtime,
and SQL joins the gaps back to the models.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from importlib.resources import files
from typing import TYPE_CHECKING

import msgspec

from modelindex.checks.runtimes.facts import Loader, Runtime
from modelindex.checks.runtimes.families import FAMILIES, fix_for, gaps
from modelindex.checks.runtimes.judge import Need
from modelindex.checks.runtimes.load_calls import Calls, calls_column
from modelindex.formats import FORMATS, Format

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def register_runtimes(
    connection: "DuckDBPyConnection", runtimes: Iterable[Runtime], calls: Calls | None = None, where: str = "true"
) -> None:
    """Give a connection that has the tables these views, replacing those of an earlier call.

    `calls` say how parts of the fleet call `torch.load`, and `where` is a condition on the artifacts to judge.

    suffixes(suffix, trust, format), formats(format, own_suffix, calls, loaders): from the format table
    runtimes(runtime, loader, release, formats, min_bytecode, max_bytecode): a row for each loader of each runtime
    judged(path, runtime): the sound models of a format that the runtime is asked about
    refusals(path, runtime, reason, subject, message, fix): a row for each reason that it has to refuse one
    failing_calls, with the same columns: calls that fail if they are reached, in a model that the runtime may load
    conditions(path, runtime, condition): what it takes besides for the model to load
    """
    by_name = {runtime.name: runtime for runtime in runtimes}
    loaders = [(name, loader) for name, runtime in by_name.items() for loader in runtime.loaders]
    suffixes = [[*suffix, row.name] for row in FORMATS.values() for suffix in row.suffixes]
    connection.execute(read_sql("suffixes"), [_json(suffixes)])
    connection.execute(read_sql("formats"), [_json(map(_format_row, FORMATS.values()))])
    connection.execute(read_sql("runtimes"), [_json(_runtime_row(name, loader) for name, loader in loaders)])
    confined = ([name, path] for name, runtime in by_name.items() for path in runtime.paths)
    connection.execute(read_sql("paths"), [_json(confined)])
    asks_imports = any(loader.name in ("numpy", "scikit-learn") for _, loader in loaders)
    connection.execute(
        read_sql("judged").format(calls=calls_column(calls or []), where=where, asks_imports=asks_imports)
    )
    connection.execute(
        """CREATE OR REPLACE TABLE runtime_needs (
            loader VARCHAR, format VARCHAR, kind VARCHAR, subject VARCHAR, amount BIGINT, entries BIGINT[]
        )"""
    )
    for (name,) in connection.execute("SELECT DISTINCT loader FROM runtime_models").fetchall():
        query = read_sql("needs").format(loader=name, needs=FAMILIES[name].NEEDS)
        connection.execute(f"INSERT INTO runtime_needs {query}")
    needs = connection.execute(read_sql("distinct_needs")).fetchall()
    connection.execute(read_sql("gaps"), [_json(_gap_rows(needs, loaders))])
    connection.execute(read_sql("refusals"))


def _format_row(row: Format) -> dict[str, object]:
    own = (suffix for suffix, trust in row.suffixes if suffix.startswith(".") and trust not in ("weak", "part"))
    return {"format": row.name, "own_suffix": next(own, None), "calls": row.calls, "loaders": row.loaders}


def _runtime_row(name: str, loader: Loader) -> dict[str, object]:
    bytecode = loader.facts.versions.get("bytecode") if loader.name == "torch-lite" else None
    low, high = bytecode or (None, None)
    return {
        "runtime": name,
        "loader": loader.name,
        "release": loader.facts.release,
        "formats": loader.formats,
        "min_bytecode": low,
        "max_bytecode": high,
    }


def _gap_rows(needs: list[tuple[str, str, str, int]], loaders: list[tuple[str, Loader]]) -> Iterator[dict[str, object]]:
    by_loader = defaultdict(list)
    for loader_name, kind, subject, amount in needs:
        by_loader[loader_name].append(Need(kind, subject, amount))
    for runtime, loader in loaders:
        for need in by_loader[loader.name]:
            for gap in gaps(need, loader):
                yield {
                    "runtime": runtime,
                    "loader": loader.name,
                    "kind": need.kind,
                    "needed": need.subject,
                    "amount": need.amount,
                    "reason": gap.reason,
                    "subject": gap.subject,
                    "message": f"{gap.found}; {runtime} {gap.limit}",
                    "fix": fix_for(need, gap, loader),
                    "loads": gap.loads,
                }


def read_sql(name: str) -> str:
    return files(__package__).joinpath("sql", f"{name}.sql").read_text(encoding="utf-8")


def _json(rows: Iterable[object]) -> str:
    return msgspec.json.encode(list(rows)).decode()
