"""The reverse question: which known releases load a model."""

from typing import TYPE_CHECKING, NamedTuple

from modelindex.checks.runtimes.facts import LoaderName
from modelindex.checks.runtimes.load_calls import merged, name_call
from modelindex.checks.runtimes.releases import known_runtimes
from modelindex.checks.runtimes.views import read_sql, register_runtimes
from modelindex.errors import FormatError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class Verdict(NamedTuple):
    """A model that no release is asked about has one verdict, with no runtime, that says why."""

    path: str
    runtime: str | None
    loader: LoaderName | None
    loads: bool | None
    reasons: list[str]
    call: str | None
    conditions: list[str]
    """What it takes besides for the model to load."""
    causes: list[str]
    """The `reason` of each of the reasons."""


def which_releases(connection: "DuckDBPyConnection") -> list[Verdict]:
    """A verdict for each model of the connection and each release that is asked about its format, oldest first."""
    register_runtimes(connection, known_runtimes())
    verdicts = [
        Verdict(path, runtime, loader, loads, reasons, loader and name_call(loader, format, merged(calls)), *rest)
        for path, runtime, loader, loads, reasons, format, calls, *rest in connection.execute(
            read_sql("which")
        ).fetchall()
    ]
    if not verdicts:
        raise FormatError("no model was found there")
    return verdicts
