"""Rules: one SQL file each, whose header is its manual page.

-- One line that says what it finds.
-- severity: warning
--
-- Any Markdown.
SELECT path, ... AS message, ... AS fix FROM artifacts WHERE ...
"""

import re
from collections.abc import Iterable
from pathlib import Path

from modelindex.checks.findings import SEVERITIES, Rule
from modelindex.checks.reading import no_such, read_text
from modelindex.errors import UsageError

FOLDER = Path(__file__).parent.parent / "queries" / "rules"
_HEADER = re.compile(r"\s*((?:[ \t]*--.*\n|[ \t]*\n)*)")
_SEVERITY = re.compile(r"^[ \t]*severity[ \t]*[:=](.*)\n?", re.IGNORECASE | re.MULTILINE)


def builtin_rules() -> dict[str, Rule]:
    return load_rules([])


def load_rules(own_files: Iterable[Path]) -> dict[str, Rule]:
    rules: dict[str, Rule] = {}
    for path in [*sorted(FOLDER.glob("*.sql")), *own_files]:
        rule = read_rule(path)
        if rule.name in rules:
            raise UsageError(f"{path} has the name of the rule in {rules[rule.name].file}: rename the file")
        rules[rule.name] = rule
    return rules


def read_rule(path: Path) -> Rule:
    sql = read_text(path, "rule")
    comments = _HEADER.findall(sql)[0].splitlines()
    header = "\n".join(re.sub(r"^\s*-{2,} ?", "", line).rstrip() for line in comments)
    stated = _SEVERITY.search(header)
    severity = stated[1].strip(" \t\"'.\xa0").lower() if stated else "warning"
    if severity not in SEVERITIES:
        raise UsageError(f"{path}: {no_such('severity', severity, SEVERITIES)}")
    summary, _, manual = _SEVERITY.sub("", header, count=1).strip().partition("\n")
    return Rule(path.stem, severity, summary or path.stem, manual.strip("\n"), sql, str(path))


def find_rule(name: str, rules: dict[str, Rule]) -> Rule:
    if rule := rules.get(name) or rules.get(name.strip().lower().replace("_", "-")):
        return rule
    raise UsageError(no_such("rule", name, rules))
