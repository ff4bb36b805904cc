"""Findings as SARIF 2.1.0, for code scanning."""

import re
from functools import lru_cache
from hashlib import sha256
from typing import IO
from urllib.parse import quote

from modelindex import _native
from modelindex.checks.findings import CheckResult, Finding, Rule
from modelindex.reports.findings.digest import working_folder
from modelindex.reports.rows import to_json
from modelindex.text import printable

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_BASE = "%SRCROOT%"


def write(result: CheckResult, stream: IO[str]) -> None:
    here, indexes = working_folder(), {name: index for index, name in enumerate(result.rules)}
    driver = {"name": "modelindex", "version": _native.__version__, "rules": list(map(_rule, result.rules.values()))}
    notices = [{"level": "warning", "message": _message(notice.message)} for notice in result.summary.notices]
    run = {
        "tool": {"driver": driver},
        "invocations": [{"executionSuccessful": True, "toolConfigurationNotifications": notices}],
        "originalUriBaseIds": {_BASE: {"uri": _uri(here)}},
        "results": [_result(finding, indexes[finding.rule], here) for finding in result.findings],
    }
    print(to_json({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}), file=stream)


def _rule(rule: Rule) -> dict[str, object]:
    manual = rule.manual or rule.summary
    return {
        "id": rule.name,
        "shortDescription": {"text": rule.summary},
        "fullDescription": {"text": rule.summary},
        "help": {"text": manual, "markdown": manual},
        "defaultConfiguration": {"level": rule.severity},
    }


def _result(finding: Finding, rule_index: int, here: str) -> dict[str, object]:
    path = finding.path.removeprefix(here)
    file, _, member = path.partition("!/")
    artifact = {"uri": _uri(file)} if path == finding.path else {"uri": _uri(file), "uriBaseId": _BASE}
    message = f"{member}: {finding.message}" if member else finding.message
    identity = "\0".join((finding.rule, path, finding.subject))
    return {
        "ruleId": finding.rule,
        "ruleIndex": rule_index,
        "level": finding.severity,
        "message": _message(f"{message}. Fix: {finding.fix}" if finding.fix else message),
        # A model has no lines, but GitHub shows no result without one.
        "locations": [{"physicalLocation": {"artifactLocation": artifact, "region": {"startLine": 1}}}],
        "partialFingerprints": {"modelindex/v1": sha256(identity.encode()).hexdigest()[:32]},
        "properties": {"path": printable(finding.path), "subject": printable(finding.subject)},
    }


@lru_cache(maxsize=1024)
def _message(text: str) -> dict[str, str]:
    """Even in plain text, brackets make a link and braces a placeholder."""
    return {"text": re.sub(r"[][\\]", r"\\\g<0>", printable(text)).replace("{", "{{").replace("}", "}}")}


def _uri(path: str) -> str:
    scheme, separator, rest = path.partition("://") if re.match(r"[a-z][a-z\d]*://", path) else ("", "", path)
    return ("file://" if path.startswith("/") else scheme + separator) + quote(_native.unescape(rest))
