"""What a check gives."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

Severity = Literal["error", "warning", "note"]
FailOn = Literal[Severity, "never"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")

Key = tuple[str, str, str]


def fails(severity: Severity, fail_on: FailOn) -> bool:
    return fail_on != "never" and SEVERITIES.index(severity) <= SEVERITIES.index(fail_on)


class Conversion(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """What `fix` does to a model of torch's. The fields are its options."""

    optimize: bool = False
    lite: bool = False
    bytecode: int | None = None
    strip_debug: bool = False
    state_dict: bool = False
    deduplicate: bool = False
    strip_inputs: bool = False

    def __or__(self, other: "Conversion") -> "Conversion":
        """The steps of both, and the bytecode that more runtimes read."""
        return Conversion(
            self.optimize or other.optimize,
            self.lite or other.lite,
            min(filter(None, (self.bytecode, other.bytecode)), default=None),
            self.strip_debug or other.strip_debug,
            self.state_dict or other.state_dict,
            self.deduplicate or other.deduplicate,
            self.strip_inputs or other.strip_inputs,
        )


class Finding(Struct, frozen=True, gc=False):
    rule: str
    severity: Severity
    path: str
    message: str
    fix: str
    subject: str
    """Which import, which runtime: it tells one rule's findings on one path apart, and may be empty."""
    conversion: Conversion | None = None
    """The remedy as data, where `fix` has options for it."""

    @property
    def key(self) -> Key:
        """What stays the same from night to night, whatever the wording."""
        return self.rule, self.path, self.subject


class Notice(Struct, frozen=True):
    """Something to tidy in the policy or the baseline. It fails no check."""

    kind: Literal["expired-waiver", "unused-waiver", "unused-runtime", "fixed-in-baseline", "moved-in-baseline"]
    message: str


class Cause(Struct):
    """One `reason` of the view `refusals`."""

    reason: str
    models: int
    subjects: dict[str, int]
    """The names or versions at fault, each with its count of models, the commonest first."""
    example: str
    message: str
    """On the example."""


class Upgrade(Struct):
    """Two runtimes, on the models that both judged."""

    old: str
    new: str
    models: int
    breaks: int
    mends: int
    causes: list[Cause]


class Summary(Struct, kw_only=True):
    failed: bool
    fail_on: FailOn
    checked_at: datetime
    models: int
    model_files: int = 0
    """The rows of `artifacts`, with training state and pickled data."""
    findings: int
    errors: int
    warnings: int
    notes: int
    waived: int
    baselined: int
    spared: int
    """Findings on files that were still being written."""
    skipped: int = 0
    """Files, folders, archives and links to folders that were not looked into."""
    excluded: list[str] = []
    """The globs that left paths out."""
    by_rule: dict[str, int]
    """For each rule that ran."""
    runtimes: list[str]
    calls: dict[str, list[str]] = {}
    """The calls that each runtime's verdicts stand for."""
    conditions: dict[str, int] = {}
    """What some models need besides in order to load, such as a GPU, and how many."""
    unjudged: dict[str, int] = {}
    """The sound models that no named runtime judged, by format."""
    without_checksum: int = 0
    """The sound model files whose weights were stepped over."""
    upgrades: list[Upgrade] = []
    policy: str | None
    baseline: str | None
    notices: list[Notice]


class Rule(Struct, frozen=True):
    name: str
    severity: Severity
    summary: str
    manual: str
    """Markdown, with headings of the second level."""
    sql: str
    file: str


class CheckResult(Struct):
    findings: list[Finding]
    """The most severe first, then by rule, path and subject. Waived, baselined and spared ones are only counted."""
    summary: Summary
    rules: dict[str, Rule]
    """Those that ran."""

    @property
    def failed(self) -> bool:
        return self.summary.failed

    def __repr__(self) -> str:
        return f"<CheckResult: {len(self.findings)} findings in {self.summary.models} models, failed={self.failed}>"
