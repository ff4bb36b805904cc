"""Saved queries: one SQL file each, whose header says what it answers and which parameters it takes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

import duckdb

from modelindex import globs
from modelindex.errors import QueryError, UsageError
from modelindex.models import models_once
from modelindex.paths import spell
from modelindex.warehouse.differences import what_changed

FOLDER = Path(__file__).parent.parent / "queries"
_PARAMETER = re.compile(r"^-- \$(\w+)(?: = (.*?))?: (.*)$", re.MULTILINE)
"""`-- $limit = 20: how many`, with no default for one that must be given. `$path` is a glob, which the
SQL gets as a regular expression."""


@dataclass
class Parameter:
    default: str | None
    meaning: str


@dataclass
class SavedQuery:
    name: str
    summary: str
    parameters: dict[str, Parameter]
    sql: str

    def arguments(self, given: Mapping[str, str]) -> dict[str, str]:
        if unknown := given.keys() - self.parameters.keys():
            raise UsageError(
                f"{self.name} has no parameter {min(unknown)}; it has: {', '.join(self.parameters) or 'none'}"
            )
        arguments = {}
        for name, parameter in self.parameters.items():
            value = given.get(name, parameter.default)
            if value is None:
                raise UsageError(f"{self.name} needs --param {name}=... ({parameter.meaning})")
            arguments[name] = globs.regex(value, spell(Path.cwd())) if name == "path" else value
        return arguments


def saved_queries() -> dict[str, SavedQuery]:
    return {path.stem: _parse(path) for path in sorted(FOLDER.glob("[!_]*.sql"))}


def run_query(
    connection: duckdb.DuckDBPyConnection, query: str, parameters: Mapping[str, str] | None = None
) -> duckdb.DuckDBPyRelation:
    """SQL, or a saved query by its name. A fault may show only when the rows are fetched: see `explain`."""
    sql, arguments = resolve(query, parameters or {})
    try:
        if query.strip().replace("_", "-") == "what-changed":
            return what_changed(connection, sql, arguments)
        if sql != query and len(re.findall(r"(FROM|JOIN) (models|model_files)\b", sql)) > 1:
            connection.execute(models_once())
        rows: duckdb.DuckDBPyRelation | None = connection.sql(sql, params=arguments or None)
    except duckdb.Error as error:
        raise explain(error) from None
    # A statement such as COPY has no rows.
    return connection.sql("SELECT true AS done") if rows is None else rows


def resolve(query: str, parameters: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    name = query.strip()
    if not name:
        raise UsageError("the query is empty")
    if re.fullmatch(r"\S+\.sql", name):
        raise UsageError(f"to run a file of SQL, give it on stdin: modelindex query - < {name}")
    if not re.fullmatch(r"[\w-]+", name):
        return with_saved_queries(query), dict(parameters)
    queries = saved_queries()
    if saved := queries.get(name.replace("_", "-")):
        return saved.sql, saved.arguments(parameters)
    guess = "".join(f" Did you mean {close}?" for close in get_close_matches(name, queries, n=1))
    raise UsageError(f"there is no saved query {name}.{guess} `modelindex query` lists them, and the tables")


def explain(error: duckdb.Error) -> QueryError:
    return QueryError(re.sub(r"\n\s*\n", "\n", str(error)).strip())


def with_saved_queries(sql: str) -> str:
    """`saved_query('NAME')` stands for the rows of one without parameters. A `_NAME.sql` serves only for that."""

    def included(name: re.Match[str]) -> str:
        if not (path := FOLDER / f"{name[1]}.sql").is_file():
            raise UsageError(f"there is no saved query {name[1]}")
        return f"(\n{with_saved_queries(path.read_text(encoding='utf-8'))})"

    return re.sub(r"\bsaved_query\('([\w-]+)'\)", included, sql)


def _parse(path: Path) -> SavedQuery:
    sql = with_saved_queries(path.read_text(encoding="utf-8"))
    parameters = {found[1]: Parameter(found[2], found[3]) for found in _PARAMETER.finditer(sql)}
    return SavedQuery(path.stem, sql.partition("\n")[0].removeprefix("-- "), parameters, sql)
