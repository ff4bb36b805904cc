"""The report's findings: which are new, and their groups."""

import os
from collections import defaultdict
from collections.abc import Callable
from datetime import timedelta

from msgspec import Struct

from modelindex.checks.findings import SEVERITIES, CheckResult, Finding, Severity, Summary
from modelindex.paths import is_within
from modelindex.reports.findings.digest import conditions, gaps
from modelindex.schema import Crawl
from modelindex.text import plural

_LONGEST_ROUND = timedelta(hours=12)


class Group(Struct):
    """The findings of one rule and severity that are all new, or all not."""

    rule: str
    severity: Severity
    is_new: bool
    findings: list[Finding]


def crawl_before(crawls: list[Crawl]) -> int:
    """The last crawl before the latest round, or 0. A job may crawl its roots one by one, and all of that is news."""
    roots: list[str] = []
    for crawl in reversed(crawls):
        overlaps = any(is_within(one, other) or is_within(other, one) for one in crawl.roots for other in roots)
        if overlaps or crawls[-1].finished_at - crawl.finished_at > _LONGEST_ROUND:
            return crawl.crawl_id
        roots += crawl.roots if crawl.command == "crawl" else []
    return 0


def group_findings(now: CheckResult, before: CheckResult | None) -> list[Group]:
    """Notes last. Apart from that, new ones first, and then the most severe."""
    known = {finding.key for finding in (before or now).findings}
    groups: dict[tuple[bool, int, str], list[Finding]] = defaultdict(list)
    for finding in now.findings:
        groups[finding.key in known, SEVERITIES.index(finding.severity), finding.rule].append(finding)
    made = [Group(rule, SEVERITIES[level], not old, found) for (old, level, rule), found in sorted(groups.items())]
    return sorted(made, key=lambda group: group.severity == "note")


def count_gone(now: CheckResult, before: CheckResult | None) -> int:
    return len({it.key for it in before.findings} - {it.key for it in now.findings}) if before else 0


def unoptimized_paths(now: CheckResult, check: Callable[..., CheckResult]) -> set[str]:
    """A policy or a baseline may hide the finding, but that optimizes no model."""
    if now.summary.policy or now.summary.baseline:
        now = check(rules="unoptimized", config=os.devnull)
    return {finding.path for finding in now.findings if finding.rule == "unoptimized"}


def footnotes(summary: Summary) -> list[str]:
    """What a reader must know to trust the list."""
    hidden = {"waived": summary.waived, "in the baseline": summary.baselined, "in the grace period": summary.spared}
    left_out = ", ".join(f"{plural(count, 'finding')} {why}" for why, count in hidden.items() if count)
    return [
        conditions(summary),
        *gaps(summary),
        *([f"Not shown: {left_out}."] if left_out else []),
        *(notice.message for notice in summary.notices),
    ]
