"""`check`: from a warehouse or a few paths to findings."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, date, datetime
from pathlib import Path

from duckdb import DuckDBPyConnection

from modelindex.checks import baseline as baselines
from modelindex.checks import coverage, verdicts
from modelindex.checks.context import EVERYWHERE, register_policy, resolve_runtimes
from modelindex.checks.findings import SEVERITIES, CheckResult, FailOn, Finding, Key, Notice, Rule, Summary, fails
from modelindex.checks.policy import Policy, load_policy
from modelindex.checks.reading import no_such
from modelindex.checks.rules import find_rule
from modelindex.checks.runtimes.apps import IN_THE_APP, packed_runtimes
from modelindex.checks.upgrades import compare_runtimes
from modelindex.crawler.options import RootOptions, decode
from modelindex.errors import UnreadableError, UsageError
from modelindex.paths import PathLike, is_within, spell, spell_glob
from modelindex.storage.urls import Url, find
from modelindex.warehouse.store import Store
from modelindex.warehouse.views import connect

_NEVER_BASELINED = ("stale", "unmatched-target")
"""They say that the check itself is not doing its job, which no fleet should get used to."""


def check(
    paths: PathLike | Iterable[PathLike] | None = None,
    warehouse: PathLike | None = None,
    *,
    runtimes: str | Iterable[str] = (),
    rules: str | Iterable[str] = (),
    config: PathLike | Policy | None = None,
    baseline: PathLike | None = None,
    write_baseline: bool = False,
    fail_on: FailOn | None = None,
    as_of: int | str | date | None = None,
    exclude: str | Iterable[str] = (),
    follow_links: bool | None = None,
    checksum: bool | None = None,
) -> CheckResult:
    """Run the rules over the warehouse, or over `paths`, which are read afresh and leave no trace in it.

    `rules` names the only ones to run. `as_of` is a crawl's number, a date or a time, and gives the findings as they
    would have been right after that crawl. `write_baseline` first records the present findings in the baseline.
    `exclude`, `follow_links` and `checksum` say how `paths` are read, as they do for `crawl`.
    """
    policy = config if isinstance(config, Policy) else load_policy(config)
    settings, on_paths = policy.settings, paths is not None
    fail_on = fail_on or settings.fail_on
    if fail_on not in (*SEVERITIES, "never"):
        raise UsageError(no_such("level", fail_on, (*SEVERITIES, "never")))
    chosen = _choose_rules(_listed(rules), policy)
    runtimes = _listed(runtimes)
    scoped = resolve_runtimes(policy, runtimes)
    baseline_file = _baseline_file(baseline, policy, write_baseline)
    is_new = write_baseline and baseline_file and not baseline_file.exists()
    known = baselines.read_baseline(baseline_file) if baseline_file and not is_new else set()

    given = RootOptions(_listed(exclude), follow_links, checksum)
    with _connect(paths, warehouse, as_of, given, policy) as connection:
        ((model_files, without_checksum, skipped, crawled_at),) = connection.execute(
            """SELECT count(*), count(*) FILTER (status = 'ok' AND sha256 IS NULL),
                   (SELECT count(*) FROM files WHERE role = 'skipped' OR unread),
                   (SELECT epoch(max(finished_at)) FROM crawls)
               FROM artifacts"""
        ).fetchall()
        now = datetime.now(UTC) if as_of is None else datetime.fromtimestamp(crawled_at, UTC)
        scoped += [(EVERYWHERE, runtime) for runtime in packed_runtimes(connection)]
        runtime_names = list(dict.fromkeys(runtime.name for _, runtime in scoped))
        register_policy(connection, policy, scoped, now, on_paths)
        roots = [root for (root,) in connection.execute("SELECT root FROM policy.roots ORDER BY root").fetchall()]
        if not model_files and as_of is None:
            _refuse_nothing(connection, roots)
        if on_paths:
            _refuse_unjudged(connection)
        verdicts.run_rules(connection, list(chosen.values()), policy)
        ((models,),) = connection.execute("SELECT count(*) FROM models").fetchall()
        spared = 0 if on_paths else verdicts.spare_fresh_files(connection, settings.grace_period)
        waivers = [waiver for waiver in settings.waivers if waiver.rule in chosen]
        waived, notices = verdicts.apply_waivers(connection, waivers, policy, now.date(), on_paths)
        notices += _unused_runtimes(connection, on_paths)
        found = verdicts.fetch_findings(connection)
        moved = baselines.follow_moves(connection, known)
        calls = coverage.name_calls(connection, (runtime for _, runtime in scoped))
        conditions, unjudged = coverage.count_conditions(connection), coverage.count_unjudged(connection)
        upgrades = compare_runtimes(connection, policy, [runtime for _, runtime in scoped[: len(runtimes)]])

    if baseline_file:
        present = {finding.key for finding in found if finding.rule not in _NEVER_BASELINED}
        was_checked = _coverage(chosen, runtime_names, roots if on_paths else None)
        unknown = present - known
        followed = {old: new & unknown for old, new in moved.items()}
        known = (known - {old for old, new in followed.items() if new and old not in present}).union(*followed.values())
        known = baselines.follow_rotation(known, present)
        fixed = set(filter(was_checked, known - present))
        if write_baseline:
            known = (known - fixed) | present
            baselines.write_baseline(baseline_file, known)
        elif fixed:
            message = f"{len(fixed):,} of the baseline's findings are gone; --write-baseline drops them from it"
            notices.append(Notice("fixed-in-baseline", message))
        if not write_baseline and (count := sum(map(len, followed.values()))):
            message = f"{count:,} of the baseline's findings moved with their models; --write-baseline records where to"
            notices.append(Notice("moved-in-baseline", message))
        known &= present
    findings = [finding for finding in found if finding.key not in known] if known else found

    severities, by_rule = _count(findings)
    summary = Summary(
        failed=any(fails(severity, fail_on) for severity in SEVERITIES if severities[severity]),
        fail_on=fail_on,
        checked_at=now,
        models=models,
        model_files=model_files,
        findings=len(findings),
        errors=severities["error"],
        warnings=severities["warning"],
        notes=severities["note"],
        waived=waived,
        baselined=len(found) - len(findings),
        spared=spared,
        skipped=skipped,
        excluded=_excluded(policy, [given] if on_paths else _remembered(warehouse)),
        by_rule={name: by_rule[name] for name in chosen},
        runtimes=runtime_names,
        calls=calls,
        conditions=conditions,
        unjudged=unjudged,
        without_checksum=without_checksum,
        upgrades=upgrades,
        policy=spell(policy.file) if policy.file else None,
        baseline=spell(baseline_file) if baseline_file else None,
        notices=notices,
    )
    return CheckResult(findings, summary, chosen)


def _listed(names: str | Iterable[str]) -> list[str]:
    return [os.fspath(name) for name in ([names] if isinstance(names, str | os.PathLike) else names)]


def _choose_rules(names: list[str], policy: Policy) -> dict[str, Rule]:
    named = [find_rule(name, policy.rules) for name in names]
    if off := [rule.name for rule in named if not verdicts.is_on(rule, policy)]:
        raise UsageError(f"the rule {off[0]} is turned off in {policy.file}")
    return {rule.name: rule for rule in named or policy.rules.values() if verdicts.is_on(rule, policy)}


def _baseline_file(given: PathLike | None, policy: Policy, is_needed: bool) -> Path | Url | None:
    if given:
        return find(given)
    if policy.settings.baseline:
        return find(policy.settings.baseline, policy.folder)
    if is_needed:
        raise UsageError("--write-baseline needs a file: add --baseline FILE, or set `baseline` in the policy")
    return None


def _connect(
    paths: PathLike | Iterable[PathLike] | None,
    warehouse: PathLike | None,
    as_of: int | str | date | None,
    given: RootOptions,
    policy: Policy,
) -> DuckDBPyConnection:
    if paths is None:
        if given.exclude or given.follow_links or given.checksum:
            raise UsageError("--exclude, --follow-links and --checksum say how paths are read: give them to `crawl`")
        return connect(warehouse, as_of=as_of)
    if as_of is not None:
        raise UsageError("--as-of looks back in the warehouse, and paths are read as they are now: give only one")
    from modelindex.crawler.ad_hoc import connect_paths

    return connect_paths(paths, given, policy.root_options)


def _remembered(warehouse: PathLike | None) -> Iterable[RootOptions]:
    return decode(Store(warehouse).require_manifest().roots).values()


def _excluded(policy: Policy, roots: Iterable[RootOptions]) -> list[str]:
    return sorted({*policy.settings.exclude, *(spell_glob(glob) for root in roots for glob in root.exclude)})


def _refuse_nothing(connection: DuckDBPyConnection, roots: list[str]) -> None:
    """A folder that could not be listed is a finding, even where no model was seen."""
    if not connection.execute("SELECT 1 FROM files WHERE unread LIMIT 1").fetchall():
        where = ", ".join(roots[:3]) + ", ..." * (len(roots) > 3) if roots else "the warehouse"
        skipped = connection.execute(
            "SELECT path, note FROM files WHERE role = 'skipped' ORDER BY 1 LIMIT 1"
        ).fetchall()
        hint = "".join(f"; {path} was skipped ({note})" for path, note in skipped)
        raise UsageError(f"nothing was checked: there is no model in {where}{hint}")


def _refuse_unjudged(connection: DuckDBPyConnection) -> None:
    """A gate tells a bad model from a check that could not run."""
    unjudged = "SELECT path, error FROM artifacts WHERE error_kind IN ('out-of-memory', 'internal') ORDER BY path"
    for path, error in connection.execute(unjudged).fetchmany(1):
        raise UnreadableError(f"{path} could not be checked: {error}")


def _unused_runtimes(connection: DuckDBPyConnection, on_paths: bool) -> Iterator[Notice]:
    """A gate is given a few files, so it leaves the runtimes of most targets unused."""
    unused = connection.execute(
        f"""SELECT DISTINCT runtime FROM policy.scope_runtimes ANTI JOIN policy.runtimes USING (runtime)
            WHERE scope = 0 OR NOT {on_paths} ORDER BY runtime"""
    )
    for (runtime,) in unused.fetchall():
        yield Notice("unused-runtime", f"{runtime} judged nothing: no sound model that it is meant for has its formats")


def _coverage(rules: dict[str, Rule], runtimes: list[str], roots: list[str] | None) -> Callable[[Key], bool]:
    """Whether this check would have found a finding. Only then does its absence mean that it is fixed."""

    def was_checked(key: Key) -> bool:
        rule, path, subject = key
        was_asked = subject in runtimes or IN_THE_APP in (subject or "")
        if rule not in rules or (rule in ("incompatible-runtime", "failing-call") and not was_asked):
            return False
        return roots is None or any(is_within(path, root) for root in roots)

    return was_checked


def _count(findings: list[Finding]) -> tuple[Counter[str], Counter[str]]:
    return Counter([finding.severity for finding in findings]), Counter([finding.rule for finding in findings])
