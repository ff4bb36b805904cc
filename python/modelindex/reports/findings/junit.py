"""Findings as JUnit XML: a suite for each rule, and a case for each finding. One below `--fail-on` is skipped."""

from collections import defaultdict
from html import escape
from typing import IO

from modelindex.checks.findings import CheckResult, FailOn, Finding, fails
from modelindex.reports.findings.digest import working_folder
from modelindex.text import printable


def write(result: CheckResult, stream: IO[str]) -> None:
    summary, here = result.summary, working_folder()
    by_rule = defaultdict(list)
    for finding in result.findings:
        by_rule[finding.rule].append(finding)
    failures = {rule: sum(fails(it.severity, summary.fail_on) for it in by_rule[rule]) for rule in result.rules}
    timestamp = f"{summary.checked_at:%Y-%m-%dT%H:%M:%S}"
    tests = sum(len(by_rule[rule]) or 1 for rule in result.rules)

    stream.write('<?xml version="1.0" encoding="UTF-8"?>\n')
    stream.write(f'<testsuites name="modelindex" tests="{tests}" failures="{sum(failures.values())}" errors="0">\n')
    for rule in result.rules:
        findings, name = by_rule[rule], _text(rule)
        stream.write(
            f' <testsuite name="{name}" tests="{len(findings) or 1}" failures="{failures[rule]}" errors="0"'
            f' skipped="{len(findings) - failures[rule]}" time="0" timestamp="{timestamp}">\n'
        )
        stream.writelines(_case(finding, name, summary.fail_on, here) for finding in findings)
        if not findings:
            stream.write(f'  <testcase classname="modelindex.{name}" name="no findings" time="0"/>\n')
        stream.write(" </testsuite>\n")
    stream.write("</testsuites>\n")


def _case(finding: Finding, rule: str, fail_on: FailOn, here: str) -> str:
    path, message = finding.path.removeprefix(here), _text(finding.message)
    name = _text(f"{path} [{finding.subject}]" if finding.subject else path)
    tag = "failure" if fails(finding.severity, fail_on) else "skipped"
    details = f"{message}\nfix: {_text(finding.fix)}" if finding.fix else message
    return (
        f'  <testcase classname="modelindex.{rule}" name="{name}" time="0">'
        f'<{tag} type="{finding.severity}" message="{message}">{details}</{tag}></testcase>\n'
    )


def _text(text: str) -> str:
    """XML has no way to write most control characters."""
    return escape(printable(text))
