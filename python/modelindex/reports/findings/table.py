"""Findings on a terminal, or in cron's mail: grouped, and short however many there are."""

import re
import textwrap
from typing import IO

from modelindex.checks.findings import CheckResult, Rule, Severity
from modelindex.reports.findings.digest import clipped, conditions, groups, upgrades, verdict, working_folder
from modelindex.text import more, plural, printable, styled, width_of

_COLORS = {"error": "red", "warning": "yellow", "note": "bold"}
_EXAMPLES: dict[Severity, int] = {"error": 5, "warning": 4, "note": 2}
_SHOWN_IN_FULL = 30
# Inside a paragraph or an item: not after a heading, a table's row or a line of code, nor before one or an item.
_SOFT_BREAK = re.compile(r"^((?![#|]| {4}|```).+)\n(?![-*] |[#|]| {4}|```|$)", re.MULTILINE)


def write(result: CheckResult, stream: IO[str], everything: bool) -> None:
    here, width, is_cut = working_folder(), width_of(stream), False
    for group in groups(result, None if len(result.findings) <= _SHOWN_IN_FULL else _EXAMPLES, everything):
        title = styled(f"{group.severity} {printable(group.rule.name)}", _COLORS[group.severity], stream)
        print(f"{title}: {plural(group.total, 'finding')}", file=stream)
        for fix, findings in group.examples.items():
            for finding in findings:
                path = printable(finding.path.removeprefix(here)) + group.elsewhere(finding)
                message = printable(clipped(finding.message))
                if width and len(path) + len(message) + len("  : ") > width:
                    print(f"  {path}:\n{_folded(message, '      ', width)}", file=stream)
                else:
                    print(f"  {path}: {message}", file=stream)
            if fix:
                print(styled(_folded(f"fix: {printable(fix)}", "    ", width), "dim", stream), file=stream)
        if group.left_out:
            print(f"  ... {more(group.left_out)}", file=stream)
        is_cut |= bool(group.left_out or group.alike)
        print(file=stream)
    for headline, causes in upgrades(result.summary):
        lines = (_folded(printable(cause), "  ", width) for cause in causes)
        print(styled(printable(headline), "bold", stream), *lines, "", sep="\n", file=stream)
    if is_cut:
        print("--all lists every finding, --rule RULE keeps to one rule, and --explain RULE describes it.", file=stream)
    print(_folded(printable(conditions(result.summary)), "", width), file=stream)
    print(styled(verdict(result.summary), "red" if result.failed else "green", stream), file=stream)


def write_manual(rule: Rule, stream: IO[str]) -> None:
    width, manual = width_of(stream), rule.manual.expandtabs()
    title = printable(f"{rule.name} ({rule.severity}): {rule.summary}")
    print(styled(_folded(title, "", width), "bold", stream), end="\n\n", file=stream)
    for line in map(printable, (_unwrapped(manual) if width else manual).splitlines()):
        is_heading = line.startswith("## ")
        print(styled(line[3:], "bold", stream) if is_heading else line and _folded(line, "  ", width), file=stream)
    print(f"\nIts SQL is in {printable(rule.file)}", file=stream)


def _unwrapped(markdown: str) -> str:
    return _SOFT_BREAK.sub(r"\1 ", re.sub(r"(?m)^ {1,3}(?=\S)", "", markdown))


def _folded(text: str, indent: str, width: int | None) -> str:
    if not width:
        return indent + text
    return textwrap.fill(
        text, width, initial_indent=indent, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
