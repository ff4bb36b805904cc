"""What the outputs for people share: groups, examples and the closing words."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice, zip_longest
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from modelindex.checks.findings import CheckResult, Finding, Key, Rule, Severity, Summary
from modelindex.paths import spell
from modelindex.text import plural, shortened, some

_LONGEST_TEXT = 600
_MOST_CONDITIONS = 3
_MOST_ALIKE = 3
_MOST_RUNTIMES = 8


class Group(NamedTuple):
    """One rule's findings of one severity."""

    rule: Rule
    severity: Severity
    total: int
    examples: dict[str, list[Finding]]
    """By their remedy."""
    alike: Counter[Key]
    """For an example, the findings in other files that it stands for."""

    @property
    def left_out(self) -> int:
        return self.total - sum(1 + self.alike[it.key] for found in self.examples.values() for it in found)

    def elsewhere(self, example: Finding) -> str:
        return f" and {plural(count, 'other file')}" if (count := self.alike[example.key]) else ""


def groups(result: CheckResult, most_examples: dict[Severity, int] | None, everything: bool) -> Iterator[Group]:
    """Unless `everything` is wanted, one cause in many files has one example."""
    for (severity, rule), members in groupby(result.findings, attrgetter("severity", "rule")):
        findings = list(members)
        shown, alike = findings, Counter[Key]()
        if not everything:
            causes = [same for found in _by("fix", findings).values() for same in _by("message", found).values()]
            alike.update({same[0].key: len(same) - 1 for same in causes if len(same) > _MOST_ALIKE})
            shown = [it for same in causes for it in (same[:1] if alike[same[0].key] else same)]
            shown = _varied(shown, most_examples[severity]) if most_examples else shown
        yield Group(result.rules[rule], severity, len(findings), _by("fix", shown), alike)


def _varied(findings: list[Finding], most: int) -> list[Finding]:
    """One of each remedy in turn, the commonest first, and for each remedy one of each message in turn."""
    if len(findings) <= most + 1:  # "and 1 more" takes the same line
        return findings
    by_fix = sorted(_by("fix", findings).values(), key=len, reverse=True)[:most]
    varied = [list(islice(_in_turn(list(_by("message", alike).values())[:most]), most)) for alike in by_fix]
    return list(islice(_in_turn(varied), most))


def _in_turn(lists: list[list[Finding]]) -> Iterator[Finding]:
    return filter(None, chain.from_iterable(zip_longest(*lists)))


def _by(field: str, findings: Iterable[Finding]) -> dict[str, list[Finding]]:
    grouped, key = defaultdict(list), attrgetter(field)
    for finding in findings:
        grouped[key(finding)].append(finding)
    return grouped


def working_folder() -> str:
    """With its final slash: what to take off a path to make it relative."""
    return spell(Path.cwd()).rstrip("/") + "/"


def clipped(text: str) -> str:
    """A name from a file can be of any length."""
    return text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "..."


def verdict(summary: Summary) -> str:
    """`Failed: 2 errors, 1 note in 40 models (3 waived).`"""
    counts = {"error": summary.errors, "warning": summary.warnings, "note": summary.notes}
    found = ", ".join(plural(count, severity) for severity, count in counts.items() if count) or "no findings"
    hidden = {"in the baseline": summary.baselined, "waived": summary.waived, "still being written": summary.spared}
    aside = ", ".join(f"{count:,} {why}" for why, count in hidden.items() if count)
    outcome = "Failed" if summary.failed else "Passed"
    checked = plural(summary.models, "model") if summary.models else plural(summary.model_files, "file")
    said = f"{outcome}: {found} in {checked}{f' (not shown: {aside})' if aside else ''}."
    return " ".join([said, *gaps(summary)])


def gaps(summary: Summary) -> Iterator[str]:
    """What the verdict does not cover."""
    unseen = [plural(summary.skipped, "skipped path")] if summary.skipped else []
    unseen += [f"what {plural(len(summary.excluded), 'glob')} excluded"] if summary.excluded else []
    if summary.runtimes and summary.unjudged:
        formats = some(f"{count:,} {format}" for format, count in summary.unjudged.items())
        yield f"No named runtime judged {plural(sum(summary.unjudged.values()), 'model')}: {formats}."
    if unseen:
        yield f"Not looked at: {', and '.join(unseen)}."


def upgrades(summary: Summary) -> Iterator[tuple[str, list[str]]]:
    """A headline for each pair of runtimes, and a line for each cause."""
    here = working_folder()
    for it in summary.upgrades:
        mends = f", and mends {it.mends:,}" * bool(it.mends)
        causes = [
            f"{cause.reason}, {plural(cause.models, 'model')}: "
            + clipped(some((f"{name} ({count:,})" for name, count in cause.subjects.items()), 4))
            + f". For example {cause.example.removeprefix(here)}: {clipped(cause.message)}"
            for cause in it.causes
        ]
        yield f"Going from {it.old} to {it.new} breaks {it.breaks:,} of {plural(it.models, 'model')}{mends}.", causes


def conditions(summary: Summary) -> str:
    """What the verdict rests on. A pass says nothing of runtimes if none was named."""
    named = [f"{it} as {some(summary.calls[it])}" if it in summary.calls else it for it in summary.runtimes]
    runtimes = (
        f"Runtimes: {'; '.join(shortened(named, _MOST_RUNTIMES))}."
        if named
        else "No runtime was named, so loading was not judged."
    )
    said = (
        f"{plural(n, 'model')} {'loads' if n == 1 else 'load'} {clipped(it)}." for it, n in summary.conditions.items()
    )
    sentences = [runtimes, *shortened(list(said), _MOST_CONDITIONS, " conditions.")]
    if count := summary.without_checksum:
        sentences.append(f"The weights of {plural(count, 'file')} were not read: --checksum does that.")
    if summary.policy:
        sentences.append(f"Policy: {summary.policy.removeprefix(working_folder())}")
    return " ".join(sentences)
