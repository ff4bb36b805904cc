"""An entry of `artifacts.operator_calls`."""

import re
from typing import NamedTuple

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
