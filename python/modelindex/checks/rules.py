"""Reading rules. A rule is a SQL file whose header is its manual page, or a folder: see docs/policy.md."""

import re
from collections.abc import Iterable
from pathlib import Path

from modelindex.checks.findings import SEVERITIES, Rule
from modelindex.checks.reading import no_such, read_text
from modelindex.errors import UsageError

FOLDER = Path(__file__).parent.parent / "queries" / "rules"
PAGE = "rule.md"
_HEADER = re.compile(r"\s*((?:[ \t]*--.*\n|[ \t]*\n)*)")
_SEVERITY = re.compile(r"^[ \t]*severity[ \t]*[:=](.*)\n?", re.IGNORECASE | re.MULTILINE)
_SEMICOLON = re.compile(r";\s*(--[^\n]*\n\s*)*(--[^\n]*)?\Z")


def builtin_rules() -> dict[str, Rule]:
    return load_rules([])


def load_rules(own_files: Iterable[Path]) -> dict[str, Rule]:
    rules: dict[str, Rule] = {}
    for path in [*rules_in(FOLDER), *own_files]:
        rule = read_rule(path)
        if rule.name in rules:
            raise UsageError(f"{path} has the name of the rule in {rules[rule.name].file}: rename the file")
        rules[rule.name] = rule
    return rules


def rules_in(path: Path) -> list[Path]:
    """The rule that a path is, or those in a folder of rules."""
    if not path.is_dir() or (path / PAGE).exists():
        return [path]
    return sorted([*_sql_files(path), *(page.parent for page in path.glob(f"*/{PAGE}"))])


def read_rule(path: Path) -> Rule:
    if path.is_dir():
        name, header, sql = path.name, read_text(path / PAGE, "rule"), _join_subjects(path)
    else:
        name, sql = path.stem, read_text(path, "rule")
        header = "\n".join(re.sub(r"^\s*-{2,} ?", "", line).rstrip() for line in _HEADER.findall(sql)[0].splitlines())
    stated = _SEVERITY.search(header)
    severity = stated[1].strip(" \t\"'.\xa0").lower() if stated else "warning"
    if severity not in SEVERITIES:
        raise UsageError(f"{path}: {no_such('severity', severity, SEVERITIES)}")
    summary, _, manual = _SEVERITY.sub("", header, count=1).strip().partition("\n")
    return Rule(name, severity, summary or name, manual.strip("\n"), sql, str(path))


def find_rule(name: str, rules: dict[str, Rule]) -> Rule:
    if name not in rules:
        raise UsageError(no_such("rule", name, rules))
    return rules[name]


def _sql_files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.iterdir() if file.suffix.lower() == ".sql" and not file.name.startswith("."))


def _join_subjects(folder: Path) -> str:
    """One SELECT of all the folder's files. `_NAME.sql` is no subject, but the table NAME for the others."""
    queries = {file.stem: _SEMICOLON.sub("", read_text(file, "rule")) for file in _sql_files(folder)}
    shared = [f'"{name[1:]}" AS (\n{sql}\n)' for name, sql in queries.items() if name.startswith("_")]
    subjects = [f"FROM (\n{sql}\n)" for name, sql in queries.items() if not name.startswith("_")]
    if not subjects:
        raise UsageError(f"the rule {folder} has no SQL file beside its {PAGE}")
    return (f"WITH {', '.join(shared)}\n" if shared else "") + "\nUNION ALL BY NAME\n".join(subjects)
