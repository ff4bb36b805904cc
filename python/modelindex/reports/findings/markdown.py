"""Findings as Markdown, for a pull request's comment or a job's summary."""

import re
from typing import IO

from modelindex.checks.findings import CheckResult, Severity
from modelindex.reports.findings.digest import clipped, conditions, groups, upgrades, verdict, working_folder
from modelindex.text import more, printable

_EXAMPLES: dict[Severity, int] = {"error": 20, "warning": 15, "note": 5}
_CODE = re.compile(r"(?<![`\\])(`[^`<>|]+`)(?!`)")
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
_MARKUP = re.compile(r"[<>&\\`*\[\]|~$!]|(?<![^\W_])_|_(?![^\W_])")
_LINKED = re.compile(r"(?<=[@#])|(?<=:)(?=//|\w+:)|(?<=www)(?=\.)", re.IGNORECASE)
"""GitHub makes links, mentions and emoji of plain text, too. A space of no width parts them."""


def write(result: CheckResult, stream: IO[str], everything: bool) -> None:
    here, found = working_folder(), list(groups(result, _EXAMPLES, everything))
    lines = ["## modelindex check", "", f"**{verdict(result.summary)}** {_text(conditions(result.summary))}"]
    for headline, causes in upgrades(result.summary):
        lines += ["", f"### {_text(headline)}", "", *(f"- {_text(cause)}" for cause in causes)]
    if found:
        lines += ["", "| Severity | Rule | Findings |", "|---|---|--:|"]
        lines += [f"| {group.severity} | {_text(group.rule.name)} | {group.total:,} |" for group in found]
    for group in found:
        lines += ["", f"### {group.severity}: {_text(group.rule.name)}", "", f"Rule: {_prose(group.rule.summary)}"]
        for fix, findings in group.examples.items():
            lines.append("")
            lines += [
                f"- {_path(it.path.removeprefix(here))}{group.elsewhere(it)}: {_text(clipped(it.message))}"
                for it in findings
            ]
            lines += ["", f"Fix: {_prose(fix)}"] if fix else []
        lines += ["", f"... {more(group.left_out)}."] if group.left_out else []
    if result.summary.notices:
        lines += ["", "### Notices", "", *(f"- Notice: {_text(it.message)}" for it in result.summary.notices)]
    stream.writelines(f"{line}\n" for line in lines)


def _text(text: str) -> str:
    escaped = (_MARKUP.sub(_escape, piece) for piece in _LINKED.split(printable(text)))
    return "&#8203;".join(escaped)


def _escape(found: re.Match[str]) -> str:
    return _ENTITIES.get(found[0]) or f"\\{found[0]}"


def _prose(text: str) -> str:
    """Its code spans stay, as nothing inside one is markup."""
    return "".join(piece if index % 2 else _text(piece) for index, piece in enumerate(_CODE.split(printable(text))))


def _path(path: str) -> str:
    span = f"`{printable(path)}`"
    return span if _CODE.fullmatch(span) else f"<code>{_text(path)}</code>"
