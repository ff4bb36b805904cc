"""The ONNX and TFLite calls that today's release refuses for their age, and the operators that Paddle lacks."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from modelindex.checks.runtimes.calls import parse_call
from modelindex.checks.runtimes.families import gaps
from modelindex.checks.runtimes.judge import Need
from modelindex.checks.runtimes.releases import runtimes_of

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_LOADERS = {"onnx": "onnxruntime", "tflite": "litert"}
_OLDEST_OPSET = 7
"""ONNX Runtime has kernels for only some operators of the opsets before it."""


def dropped_calls(connection: "DuckDBPyConnection") -> Iterator[tuple[str, str, str]]:
    """The format, the call and the message. A call that no release ever took, such as a custom one, is not old."""
    calls = connection.execute("SELECT DISTINCT format, unnest(operator_calls) FROM stored.live_artifacts")
    for format, call in calls.fetchall():
        *earlier, today = runtimes_of(_LOADERS[format]).values()
        need, parsed = Need("call", call, 0), parse_call(call)
        for gap in gaps(need, today.loaders[0]):
            if format == "onnx":
                is_old = gap.reason == "kernel" and "." not in parsed.operator and parsed.version < _OLDEST_OPSET
            else:
                is_old = gap.reason == "operator-version" and parsed.version <= 1
            if is_old or any(not gaps(need, runtime.loaders[0]) for runtime in earlier):
                yield format, call, f"{gap.found}; {today.name} {gap.limit}"
    yield from _paddle_operators(connection)


def _paddle_operators(connection: "DuckDBPyConnection") -> Iterator[tuple[str, str, str]]:
    """They bar `fix`, unless they are for training: those it drops."""
    names = connection.execute(
        """SELECT DISTINCT name FROM stored.live_artifacts JOIN stored.operators USING (entry)
           WHERE format = 'paddle_program'
             AND list_contains(list_concat(backward_operators, optimizer_operators), name) IS NOT true"""
    )
    for (name,) in names.fetchall():
        *_, today = runtimes_of("paddle").values()
        for gap in gaps(Need("operator", name, 0), today.loaders[0]):
            yield "paddle_program", name, f"{today.name} {gap.limit}"
