import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import modelindex
from modelindex.checks.findings import FailOn
from modelindex.cli.options import AsOf, Baseline, Checksum, Everything, Exclude, PolicyOptions, Warehouse
from modelindex.cli.output import Destination, Output, note
from modelindex.reports.findings import write_findings
from modelindex.text import plural, shortened

_MOST_NOTICES = 10


def check(
    *,
    paths: Annotated[tuple[str, ...], Argument(metavar="PATH", hidden=True)] = (),
    policy: PolicyOptions,
    baseline: Baseline = None,
    write_baseline: Annotated[
        bool, Option("--write-baseline", description="First record the present findings in the baseline.")
    ] = False,
    fail_on: Annotated[
        FailOn | None, Option(case_sensitive=False, description="The lowest severity that exits 1.  [default: warning]")
    ] = None,
    rule: Annotated[
        tuple[str, ...], Option("--rule", metavar="RULE", description="Run only this rule. May be repeated.")
    ] = (),
    everything: Everything = False,
    explain: Annotated[
        str | None, Option(metavar="RULE", description="Show a rule's manual page; `all` lists the rules.")
    ] = None,
    exclude: Exclude = (),
    follow_links: Annotated[bool, Option("--follow-links", description="Enter symlinks to folders.")] = False,
    checksum: Checksum = False,
    as_of: AsOf = None,
    warehouse: Warehouse = None,
    output: Output[Literal["table", "json", "jsonl", "csv", "markdown", "junit", "sarif"]],
) -> None:
    """It checks the warehouse, or else reads the files and folders that are named. Only those take --exclude,
    --follow-links and --checksum. It exits 1 on findings at or above --fail-on, and 2 if it could not run or found no
    model to check.

    \b
    Examples:
      modelindex crawl /models && modelindex check
      modelindex check dist/model.ptl --runtime torch-lite==1.13
      modelindex check --baseline known.json --write-baseline
    """
    if explain is not None:
        _explain(explain, policy.config, output)
        return
    if write_baseline and not baseline and paths and paths[-1].endswith(".json"):
        # `--write-baseline known.json`. A file that is no baseline is never replaced.
        paths, baseline = paths[:-1], Path(paths[-1])
    with output.open() as stream:
        result = modelindex.check(
            paths or None,
            warehouse,
            runtimes=policy.runtime,
            rules=rule,
            config=policy.config,
            baseline=baseline,
            write_baseline=write_baseline,
            fail_on=fail_on,
            as_of=as_of,
            exclude=exclude,
            follow_links=follow_links or None,
            checksum=checksum or None,
        )
        _tell(result, everything, write_baseline)
        write_findings(result, output.format, stream, everything)
    if output.file:
        from modelindex.reports.findings.digest import verdict

        print(verdict(result.summary), file=sys.stderr)
    if result.failed:
        sys.exit(1)


def _tell(result: "modelindex.CheckResult", everything: bool, wrote_baseline: bool) -> None:
    summary = result.summary
    notices = [notice.message for notice in summary.notices]
    lines = shortened(notices, None if everything else _MOST_NOTICES, "; --all lists them")
    if wrote_baseline:
        lines.append(f"recorded {plural(summary.baselined, 'finding')} in {summary.baseline}")
    for line in lines:
        note(line)


def _explain(name: str, config: Path | None, output: Destination) -> None:
    from modelindex.checks.policy import load_policy
    from modelindex.checks.rules import find_rule
    from modelindex.reports.findings.table import write_manual
    from modelindex.reports.rows import write_rows

    rules = load_policy(config).rules
    with output.open() as stream:
        if name == "all":
            rows = [(rule.name, rule.severity, rule.summary) for rule in rules.values()]
            write_rows(["rule", "severity", "finds"], rows, "table", stream)
        else:
            write_manual(find_rule(name, rules), stream)
