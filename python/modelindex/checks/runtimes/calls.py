"""An entry of `artifacts.operator_calls`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from modelindex.checks.runtimes.facts import Loader
from modelindex.checks.runtimes.judge import Gap, Need, condition

CALL_NEEDS = """
SELECT entry, loader, format, 'call', unnest(operator_calls), 0 FROM facts
UNION ALL
SELECT entry, loader, format, 'unread', format, 0 FROM facts
WHERE operator_calls IS NULL AND entry IN (SELECT entry FROM called)
"""
UNKNOWN, ABSENT = "?", "-"
_SPELLING = re.compile(r"(.*):(-?\d+)\(([\w,?-]*)\)->\(([\w,?-]*)\)(.*)", re.DOTALL)


class Call(NamedTuple):
    operator: str
    version: int
    inputs: list[str]
    outputs: list[str]
    attributes: list[str]


def parse_call(text: str) -> Call:
    _, operator, version, inputs, outputs, attributes, _ = _SPELLING.split(text)
    sides = (side.split(",") if side else [] for side in (inputs, outputs))
    return Call(operator, int(version), next(sides), next(sides), attributes.split())


def judge_unread(need: Need, loader: Loader) -> Iterator[Gap]:
    why = "are not read from a .ort file" if need.subject == "ort" else "the next crawl reads"
    yield condition(f"if it has kernels for the calls and their types, which {why}")
