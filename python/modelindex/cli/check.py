import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import modelindex
from modelindex.cli.options import (
    FORMAT,
    AsOfOption,
    BaselineOption,
    ConfigOption,
    OutputOption,
    RuntimeOption,
    WarehouseOption,
    chosen_format,
)
from modelindex.cli.output import note, opened
from modelindex.render.findings import write_findings
from modelindex.render.text import plural

_MOST_NOTICES = 10


class CheckFormat(StrEnum):
    table = "table"
    json = "json"
    jsonl = "jsonl"
    csv = "csv"
    markdown = "markdown"
    junit = "junit"
    sarif = "sarif"


class Level(StrEnum):
    error = "error"
    warning = "warning"
    note = "note"
    never = "never"


def check(
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="[PATH]...", help="Files or folders to read now, in place of the warehouse."),
    ] = None,
    runtime: RuntimeOption = None,
    config: ConfigOption = None,
    baseline: BaselineOption = None,
    write_baseline: Annotated[
        bool, typer.Option("--write-baseline", help="First record the present findings in the baseline.")
    ] = False,
    fail_on: Annotated[
        Level | None, typer.Option(case_sensitive=False, help="The lowest severity that exits 1.  [default: warning]")
    ] = None,
    rule: Annotated[
        list[str] | None, typer.Option("--rule", metavar="RULE", help="Run only this rule. May be repeated.")
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="List every finding in a table or Markdown, not just examples.")
    ] = False,
    explain: Annotated[
        str | None, typer.Option(metavar="RULE", help="Show a rule's manual page; `all` lists the rules.")
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="With paths: leave out what matches. May be repeated.")
    ] = None,
    checksum: Annotated[
        bool, typer.Option("--checksum", help="With paths: read every byte, and test every zip CRC.")
    ] = False,
    as_of: AsOfOption = None,
    warehouse: WarehouseOption = None,
    format: Annotated[CheckFormat | None, FORMAT] = None,
    output: OutputOption = None,
) -> None:
    """It exits 1 on findings at or above --fail-on, and 2 if it could not run or found no model to check.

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
        baseline = Path(paths.pop())  # `--write-baseline known.json`; a file that is no baseline is never replaced
    format = chosen_format(format, output, CheckFormat)
    with opened(output) as stream:
        result = modelindex.check(
            paths or None,
            warehouse,
            runtimes=runtime or (),
            rules=rule or (),
            config=config,
            baseline=baseline,
            write_baseline=write_baseline,
            fail_on=fail_on.value if fail_on else None,
            as_of=as_of,
            exclude=exclude or (),
            checksum=checksum,
        )
        _tell(result, everything, write_baseline)
        write_findings(result, format, stream, everything)
    if output:
        from modelindex.render.findings.digest import verdict

        print(verdict(result.summary), file=sys.stderr)
    if result.failed:
        raise typer.Exit(1)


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
    from modelindex.render.findings.table import write_manual
    from modelindex.render.rows import write_rows

    rules = load_policy(config).rules
    with opened(output) as stream:
        if name == "all":
            rows = [(rule.name, rule.severity, rule.summary) for rule in rules.values()]
            write_rows(["rule", "severity", "finds"], rows, "table", stream)
        else:
            write_manual(find_rule(name, rules), stream)
