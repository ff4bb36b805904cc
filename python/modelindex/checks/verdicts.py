"""Running the rules, and holding what they find against the policy's severities, grace period and waivers."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from datetime import date, timedelta
from functools import cache
from operator import attrgetter

import duckdb
import msgspec
from duckdb import DuckDBPyConnection

from modelindex.checks.context import EVERYWHERE, scopes, select_matching
from modelindex.checks.findings import SEVERITIES, Conversion, Finding, Notice, Rule
from modelindex.checks.policy import NOTES, Policy, Settings, Target, Waiver
from modelindex.checks.reading import no_such
from modelindex.errors import QueryError
from modelindex.jobs import count_jobs
from modelindex.warehouse.engine import literal
from modelindex.warehouse.queries import explain, with_saved_queries

_SAVED_QUERY = re.compile(r"\bsaved_query\('[\w-]+'\)")
_COLUMNS = ("path", "message", "fix", "subject", "severity")
_MOST_RULES_AT_ONCE = 4
_OF_UNFINISHED_WRITES = ("damaged", "unrecognized", "incomplete")


def run_rules(connection: DuckDBPyConnection, rules: Sequence[Rule], policy: Policy) -> None:
    """Fill the table `policy.findings`."""
    connection.execute(
        """CREATE TABLE policy.findings (
            rule VARCHAR, path VARCHAR, message VARCHAR, fix VARCHAR, subject VARCHAR, severity VARCHAR, conversion JSON
        )"""
    )
    first_readers = {call: rule for rule in reversed(rules) for call in _SAVED_QUERY.findall(rule.sql)}

    cursors: set[DuckDBPyConnection] = set()

    @contextmanager
    def cursor_for(rule: Rule) -> Iterator[DuckDBPyConnection]:
        try:
            with connection.cursor() as cursor:
                cursors.add(cursor)
                yield cursor.execute("SET enable_progress_bar = false")
        except duckdb.Error as error:
            raise QueryError(f"the rule {rule.file} failed: {explain(error)}") from None

    def save(call: str) -> None:
        with cursor_for(first_readers[call]) as cursor:
            cursor.execute(f'CREATE TABLE policy."{call}" AS FROM {with_saved_queries(call)}')

    def run(rule: Rule) -> None:
        for call in _SAVED_QUERY.findall(rule.sql):
            saved[call].result()
        with cursor_for(rule) as cursor:
            _run(cursor, rule, policy)

    # DuckDB plans a query on one core, and also runs it there unless a table has over 100,000 rows.
    with ThreadPoolExecutor(min(count_jobs(None), _MOST_RULES_AT_ONCE)) as threads:
        saved = {call: threads.submit(save, call) for call in first_readers}
        runs = [threads.submit(run, rule) for rule in rules]
        try:
            for done in runs:
                done.result()
        finally:  # Ctrl-C, or a rule that fails, does not wait for a slow one
            threads.shutdown(wait=False, cancel_futures=True)
            while wait([it for it in (*saved.values(), *runs) if it.running()], timeout=0.05).not_done:
                for cursor in list(cursors):
                    with suppress(duckdb.Error):  # it is closed
                        cursor.interrupt()
    connection.execute("DELETE FROM policy.findings WHERE severity = 'off'")


def is_on(rule: Rule, policy: Policy) -> bool:
    """Anywhere in the fleet."""
    levels = (level for _, scope in scopes(policy) for key, level in scope.severity.items() if _names(key, rule))
    return policy.settings.severity.get(rule.name) != "off" or any(level != "off" for level in levels)


def spare_fresh_files(connection: DuckDBPyConnection, grace: timedelta) -> int:
    """Drop the damage of models that had just been written to when they were last crawled. Gives the count."""
    if not grace:
        return 0
    seconds = grace.total_seconds()
    ((count,),) = connection.execute(
        f"""DELETE FROM policy.findings WHERE rule IN {_OF_UNFINISHED_WRITES} AND path IN (
                WITH suspects AS (SELECT path FROM policy.findings WHERE rule IN {_OF_UNFINISHED_WRITES}),
                writes AS (
                    SELECT path, modified_at FROM artifacts
                    UNION ALL SELECT path, modified_at FROM files
                    UNION ALL SELECT artifact, modified_at FROM files WHERE role = 'companion'
                    UNION ALL SELECT model, modified_at FROM model_files JOIN files USING (path)
                ),
                fresh AS (
                    SELECT path, modified_at, unnest(policy.ancestors(replace(path, '!/', '/'))) AS root
                    FROM writes SEMI JOIN suspects USING (path)
                )
                SELECT path FROM fresh JOIN policy.roots ON rtrim(roots.root, '/') = rtrim(fresh.root, '/')
                GROUP BY path, modified_at
                HAVING epoch(modified_at)
                    BETWEEN epoch(max(started_at)) - {seconds} AND epoch(max(finished_at)) + {seconds}
            )"""
    ).fetchall()
    return int(count)


def apply_waivers(
    connection: DuckDBPyConnection, waivers: list[Waiver], policy: Policy, today: date, on_paths: bool
) -> tuple[int, list[Notice]]:
    """Drop what they cover. Gives the count, and the waivers that have expired or cover nothing."""
    connection.execute("CREATE TABLE policy.waived (finding BIGINT)")
    notices = [notice for waiver in waivers for notice in _apply(connection, waiver, policy, today, on_paths)]
    delete = "DELETE FROM policy.findings WHERE rowid IN (FROM policy.waived)"
    ((count,),) = connection.execute(delete).fetchall()
    return count, notices


def fetch_findings(connection: DuckDBPyConnection) -> list[Finding]:
    """Findings share their texts, which would otherwise take most of a large check's memory."""
    rows = connection.execute(
        "SELECT rule, severity, message, fix, subject, conversion, list(path) FROM policy.findings GROUP BY ALL"
    )
    groups: dict[tuple[int, str], list[Finding]] = defaultdict(list)
    for rule, severity, message, fix, subject, encoded, paths in rows.fetchall():
        conversion = encoded and _conversion(rule, encoded)
        found = [Finding(rule, severity, path, message, fix, subject, conversion) for path in paths]
        groups[SEVERITIES.index(severity), rule] += found
    return [finding for key in sorted(groups) for finding in sorted(groups[key], key=attrgetter("path", "subject"))]


@cache
def _conversion(rule: str, encoded: str) -> Conversion | None:
    try:
        conversion = msgspec.json.decode(encoded, type=Conversion)
    except msgspec.DecodeError as error:
        example = "{optimize: true, lite: true, bytecode: 7, strip_debug: true}"
        raise QueryError(f"the rule {rule}: its conversion must be a struct like {example} ({error})") from None
    return conversion if conversion != Conversion() else None


def _run(connection: DuckDBPyConnection, rule: Rule, policy: Policy) -> None:
    statements = connection.extract_statements(_SAVED_QUERY.sub(r'policy."\g<0>"', rule.sql))
    if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
        raise QueryError(f"the rule {rule.file} must be one SELECT")
    ((count,),) = connection.execute(f"CREATE TEMP TABLE found AS {statements[0].query}").fetchall()
    columns = [column[0].lower() for column in connection.execute("FROM found LIMIT 0").description]
    if "path" not in columns:
        raise QueryError(f"the rule {rule.file} must select a column named path; it has {', '.join(columns)}")
    if not count:
        return
    defaults = {"message": rule.summary, "severity": rule.severity}
    cells = {name: f"coalesce({name if name in columns else 'NULL'}::VARCHAR, " for name in _COLUMNS}
    filled = ", ".join(f"{cell}{literal(defaults.get(name, ''))}) AS {name}" for name, cell in cells.items())
    filled += f", to_json({'conversion' if 'conversion' in columns else 'NULL'}) AS conversion"
    connection.execute(f"CREATE TEMP VIEW filled AS SELECT {filled} FROM found")
    ((severities, distinct),) = connection.execute(
        "SELECT list(DISTINCT lower(severity)), count(DISTINCT hash(path, subject)) FROM filled"
    ).fetchall()
    if unknown := set(severities) - set(SEVERITIES):
        raise QueryError(f"the rule {rule.file}: {no_such('severity', min(unknown), SEVERITIES)}")
    # A join may give one finding several times: the most severe speaks for all.
    once = f"""QUALIFY row_number() OVER (
        PARTITION BY path, subject ORDER BY list_position({list(SEVERITIES)}, lower(severity)), message
    ) = 1"""
    connection.execute(
        f"""INSERT INTO policy.findings
            SELECT {literal(rule.name)}, path, message, fix, subject, {_severity(rule, policy)}, conversion FROM filled
            {once if distinct < count else ""}"""
    )


def _severity(rule: Rule, policy: Policy) -> str:
    """As SQL. The last target that covers a path and names the rule decides, or else the top of the policy."""
    is_lesser = "false" if rule.severity == "note" else "lower(severity) = 'note'"
    cases = []
    for number, scope in reversed(scopes(policy)):
        within = "true" if number == EVERYWHERE else f"path IN (SELECT path FROM policy.matches WHERE scope = {number})"
        for lesser, level in _levels(rule, scope):
            cases.append(f"WHEN {within} AND ({is_lesser}) = {lesser} THEN '{level}'")
    return f"CASE {' '.join(cases)} ELSE lower(severity) END" if cases else "lower(severity)"


def _levels(rule: Rule, scope: Settings | Target) -> Iterator[tuple[bool, str]]:
    """For its lesser findings, and for its main ones. To raise a rule leaves its notes alone."""
    main, lesser = scope.severity.get(rule.name), scope.severity.get(rule.name + NOTES)
    if lesser or main == "off":
        yield True, lesser or "off"
    if main or (lesser and rule.severity == "note"):
        yield False, main or lesser or ""


def _names(key: str, rule: Rule) -> bool:
    return key.removesuffix(NOTES) == rule.name


def _apply(
    connection: DuckDBPyConnection, waiver: Waiver, policy: Policy, today: date, on_paths: bool
) -> Iterator[Notice]:
    def count(statement: str) -> int:
        return sum(select_matching(connection, statement, glob, policy) for glob in waiver.paths)

    subject = literal(waiver.subject)
    found = (
        f"FROM policy.findings WHERE rule = {literal(waiver.rule)} AND ({subject} = subject OR subject GLOB {subject})"
    )
    if waiver.expires < today:
        yield Notice("expired-waiver", f"{waiver} expired on {waiver.expires}; its reason was: {waiver.reason}")
    elif count(f"INSERT INTO policy.waived SELECT rowid {found} AND"):
        return
    elif not on_paths or count("SELECT count(*) FROM artifacts WHERE"):  # it may be for files that were not named
        yield Notice("unused-waiver", f"{waiver} matches no finding")
