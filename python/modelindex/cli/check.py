import sys
from pathlib import Path
from typing import get_args

import click

import modelindex
from modelindex.checks.findings import FailOn
from modelindex.cli.options import (
    PATH,
    as_of_option,
    baseline_option,
    config_option,
    format_option,
    output_option,
    runtime_option,
    warehouse_option,
)
from modelindex.cli.output import note, opened
from modelindex.reports.findings import write_findings
from modelindex.text import plural

_MOST_NOTICES = 10


@click.command
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=PATH)
@runtime_option
@config_option
@baseline_option
@click.option("--write-baseline", is_flag=True, help="First record the present findings in the baseline.")
@click.option(
    "--fail-on",
    type=click.Choice(get_args(FailOn), case_sensitive=False),
    help="The lowest severity that exits 1.  [default: warning]",
)
@click.option("--rule", multiple=True, metavar="RULE", help="Run only this rule. May be repeated.")
@click.option("--all", "everything", is_flag=True, help="List every finding in a table or Markdown, not just examples.")
@click.option("--explain", metavar="RULE", help="Show a rule's manual page; `all` lists the rules.")
@click.option("--exclude", multiple=True, metavar="GLOB", help="With paths: leave out what matches. May be repeated.")
@click.option("--checksum", is_flag=True, help="With paths: read every byte, and test every zip CRC.")
@as_of_option
@warehouse_option
@format_option("table", "json", "jsonl", "csv", "markdown", "junit", "sarif")
@output_option
def check(
    paths: tuple[str, ...],
    runtime: tuple[str, ...],
    config: Path | None,
    baseline: Path | None,
    write_baseline: bool,
    fail_on: FailOn | None,
    rule: tuple[str, ...],
    everything: bool,
    explain: str | None,
    exclude: tuple[str, ...],
    checksum: bool,
    as_of: str | None,
    warehouse: str | None,
    format: str,
    output: Path | None,
) -> None:
    """It checks the warehouse, or else reads the files and folders that are named.
    It exits 1 on findings at or above --fail-on, and 2 if it could not run or found no model to check.

    \b
    Examples:
      modelindex crawl /models && modelindex check
      modelindex check dist/model.ptl --runtime torch-lite==1.13
      modelindex check --baseline known.json --write-baseline
    """
    if explain is not None:
        _explain(explain, config, output)
        return
    if write_baseline and not baseline and paths and paths[-1].endswith(".json"):
        # `--write-baseline known.json`. A file that is no baseline is never replaced.
        paths, baseline = paths[:-1], Path(paths[-1])
    with opened(output) as stream:
        result = modelindex.check(
            paths or None,
            warehouse,
            runtimes=runtime,
            rules=rule,
            config=config,
            baseline=baseline,
            write_baseline=write_baseline,
            fail_on=fail_on,
            as_of=as_of,
            exclude=exclude,
            checksum=checksum,
        )
        _tell(result, everything, write_baseline)
        write_findings(result, format, stream, everything)
    if output:
        from modelindex.reports.findings.digest import verdict

        print(verdict(result.summary), file=sys.stderr)
    if result.failed:
        sys.exit(1)


def _tell(result: "modelindex.CheckResult", everything: bool, wrote_baseline: bool) -> None:
    summary = result.summary
    lines = [notice.message for notice in summary.notices]
    if len(lines) > _MOST_NOTICES and not everything:
        lines[_MOST_NOTICES:] = [f"... and {len(lines) - _MOST_NOTICES:,} more; --all lists them"]
    if wrote_baseline:
        lines.append(f"recorded {plural(summary.baselined, 'finding')} in {summary.baseline}")
    for line in lines:
        note(line)


def _explain(name: str, config: Path | None, output: Path | None) -> None:
    from modelindex.checks.policy import load_policy
    from modelindex.checks.rules import find_rule
    from modelindex.reports.findings.table import write_manual
    from modelindex.reports.rows import write_rows

    rules = load_policy(config).rules
    with opened(output) as stream:
        if name == "all":
            rows = [(rule.name, rule.severity, rule.summary) for rule in rules.values()]
            write_rows(["rule", "severity", "finds"], rows, "table", stream)
        else:
            write_manual(find_rule(name, rules), stream)
