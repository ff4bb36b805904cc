"""Findings on a terminal, or in cron's mail: grouped, and short however many there are."""

import textwrap
from typing import IO

from modelindex.checks.findings import CheckResult, Rule, Severity
from modelindex.render.findings.digest import clipped, conditions, groups, verdict, working_folder
from modelindex.render.text import plural, printable, styled, width_of

_COLORS = {"error": "red", "warning": "yellow", "note": "bold"}
_EXAMPLES: dict[Severity, int] = {"error": 5, "warning": 4, "note": 2}
_SHOWN_IN_FULL = 30


def write(result: CheckResult, stream: IO[str], everything: bool) -> None:
    here, width, is_cut = working_folder(), width_of(stream), False
    for group in groups(result, None if everything or len(result.findings) <= _SHOWN_IN_FULL else _EXAMPLES):
        title = styled(f"{group.severity} {printable(group.rule.name)}", _COLORS[group.severity], stream)
        print(f"{title}: {plural(group.total, 'finding')}", file=stream)
        for fix, findings in group.examples.items():
            for finding in findings:
                path, message = printable(finding.path.removeprefix(here)), printable(clipped(finding.message))
                if width and len(path) + len(message) + len("  : ") > width:
                    print(f"  {path}:\n{_folded(message, '      ', width)}", file=stream)
                else:
                    print(f"  {path}: {message}", file=stream)
            if fix:
                print(styled(_folded(f"fix: {printable(fix)}", "    ", width), "dim", stream), file=stream)
        if group.left_out:
            print(f"  ... and {group.left_out:,} more", file=stream)
            is_cut = True
        print(file=stream)
    if is_cut:
        print("--all lists every finding, --rule RULE keeps to one rule, and --explain RULE describes it.", file=stream)
    print(printable(conditions(result.summary)), file=stream)
    print(styled(verdict(result.summary), "red" if result.failed else "green", stream), file=stream)


def write_manual(rule: Rule, stream: IO[str]) -> None:
    print(f"{styled(printable(rule.name), 'bold', stream)} ({rule.severity}): {printable(rule.summary)}\n", file=stream)
    for line in map(printable, rule.manual.expandtabs().splitlines()):
        print(styled(line[3:], "bold", stream) if line.startswith("## ") else line and f"  {line}", file=stream)
    print(f"\nIts SQL is in {printable(rule.file)}", file=stream)


def _folded(text: str, indent: str, width: int | None) -> str:
    if not width:
        return indent + text
    return textwrap.fill(
        text, width, initial_indent=indent, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
