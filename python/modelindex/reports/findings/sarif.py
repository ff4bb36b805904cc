"""Findings as SARIF 2.1.0, within what GitHub's code scanning accepts."""

import gzip
import re
import sys
from collections import Counter
from functools import lru_cache
from hashlib import sha256
from typing import IO
from urllib.parse import quote

from modelindex import _native
from modelindex.checks.findings import CheckResult, Finding, Rule
from modelindex.paths import is_url
from modelindex.reports.findings.digest import working_folder
from modelindex.reports.rows import to_json
from modelindex.text import plural, printable

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_BASE = "%SRCROOT%"
MOST_RESULTS = 25_000
MOST_GZIPPED_BYTES = 9_500_000
"""GitHub takes 10 MB, and its upload action adds a little."""


def write(result: CheckResult, stream: IO[str]) -> None:
    """The findings come most severe first, so the least severe are left out."""
    count = min(len(result.findings), MOST_RESULTS)
    while True:
        left_out = _left_out(result.findings[count:])
        document = _document(result, count, left_out)
        size = len(gzip.compress(document.encode(), compresslevel=1))
        if size <= MOST_GZIPPED_BYTES or not count:
            break
        count = int(0.95 * count * MOST_GZIPPED_BYTES / size)
    print(document, file=stream)
    for line in left_out:
        print(line, file=sys.stderr)


def _left_out(findings: list[Finding]) -> list[str]:
    counts = Counter((finding.severity, finding.rule) for finding in findings)
    listed = ", ".join(f"{plural(count, severity)} of {rule}" for (severity, rule), count in counts.items())
    return [f"To fit GitHub's limits, the SARIF leaves out {listed}. Every other format has them."] if counts else []


def _document(result: CheckResult, count: int, left_out: list[str]) -> str:
    here, indexes = working_folder(), {name: index for index, name in enumerate(result.rules)}
    driver = {"name": "modelindex", "version": _native.__version__, "rules": list(map(_rule, result.rules.values()))}
    messages = [*left_out, *(notice.message for notice in result.summary.notices)]
    notices = [{"level": "warning", "message": _message(message)} for message in messages]
    run = {
        "tool": {"driver": driver},
        "invocations": [{"executionSuccessful": True, "toolConfigurationNotifications": notices}],
        "originalUriBaseIds": {_BASE: {"uri": _uri(here)}},
        "results": [_result(finding, indexes[finding.rule], here) for finding in result.findings[:count]],
    }
    return to_json({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})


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
    place = path if is_url(path) else member
    message = f"{place}: {finding.message}" if place else finding.message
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
    """GitHub rejects the whole upload for one scheme other than `file`, so s3://bucket/a is file:///s3/bucket/a."""
    local = "/" + path.replace("://", "/", 1) if is_url(path) else path
    return "file://" * local.startswith("/") + quote(_native.unescape(local))
