"""What `probe` found."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import IO, TYPE_CHECKING, Any

from modelindex.reports.rows import write_rows
from modelindex.text import columns, plural, printable, styled, width_of

if TYPE_CHECKING:
    from modelindex.frameworks.probe.probe import Probe
    from modelindex.frameworks.process.signature import Variable

_STATISTICS = ["sum", "min", "max", "mean", "nan_count"]
_LABELS = ("name", "other_name", "operator", "dtype", "")
_VALUE = ["name", "operator", "dtype", "shape", *_STATISTICS]
_VALUE_DETAILS = ["inf_count", "first", "first_nonfinite", "reference_error"]
_COMPARISON = ["name", "other_name", "operator", "shape", "other_shape", "max_error", "relative_error"]
_SIMILARITY = ["cosine", "top_k_agreement"]


def write_variables(variables: Sequence[Variable], format: str, stream: IO[str]) -> None:
    names = ["name", "operator", "dtype", "shape", "output"]
    _write(names, names, [{name: getattr(each, name) for name in names} for each in variables], format, stream)


def write_values(probe: Probe, format: str, stream: IO[str]) -> None:
    first, errors = probe.first_nonfinite, {each.name: each.max_error for each in probe.outputs}
    rows = [
        {"name": value.name, "operator": value.operator, "dtype": value.dtype, "shape": value.shape}
        | value.statistics()
        | {"first_nonfinite": value is first, "reference_error": errors.get(value.name)}
        | {"": "<- first NaN or infinity" if value is first else ""}
        for value in probe.values
    ]
    _write([*_VALUE, ""], _VALUE + _VALUE_DETAILS, rows, format, stream)
    if format == "table":
        for each in probe.outputs:
            verdict = "agrees with" if each.agrees else "differs from"
            print(f"{printable(each.name)} {verdict} the reference output: error {each.max_error:.3g}", file=stream)


def write_comparisons(probe: Probe, format: str, stream: IO[str]) -> None:
    """The outputs, after the first inner value at which the models part."""
    parting, outputs = probe.first_parting, {each.name for each in probe.outputs}
    inner = [parting] if parting and parting.name not in outputs else []
    rows = [
        asdict(each)
        | {"output": each.name in outputs, "first_parting": is_first, "": "<- they part here" if is_first else ""}
        for each in inner + probe.outputs
        for is_first in [parting is not None and each.name == parting.name]
    ]
    shown = [name for name in _COMPARISON if not name.startswith("other_") or any(r[name] != r[name[6:]] for r in rows)]
    shown += [name for name in _SIMILARITY if any(row[name] is not None for row in rows)]
    _write(
        [*shown, "agrees", ""], [*_COMPARISON, "agrees", *_SIMILARITY, "output", "first_parting"], rows, format, stream
    )
    if format == "table":
        verdict = f"The {'outputs' if probe.outputs else 'values'} {'agree' if probe.agrees else 'differ'}"
        print(f"\n{verdict}. The models share {plural(len(probe.shared), 'variable')}.", file=stream)


def _write(shown: list[str], every: list[str], rows: list[dict[str, Any]], format: str, stream: IO[str]) -> None:
    if format != "table":
        write_rows(every, ([row[name] for name in every] for row in rows), format, stream)
        return
    width = width_of(stream)
    header, *lines = _aligned(shown, rows)
    if width and max(map(len, [header, *lines])) > width:
        # Names get a line of their own, so that neither they nor the numbers are broken up.
        header, *lines = (f"  {line}" for line in _aligned([name for name in shown if name not in _LABELS], rows))
        labels = ("  ".join(_cell(row[name]) for name in shown if name in _LABELS and row[name]) for row in rows)
        lines = [line for pair in zip(labels, lines, strict=True) for line in pair]
    print(styled(header, "bold", stream), file=stream)
    stream.writelines(f"{line}\n" for line in lines)


def _aligned(names: list[str], rows: list[dict[str, Any]]) -> Iterator[str]:
    right = [name in _STATISTICS + _SIMILARITY or name.endswith("_error") for name in names]
    return columns([names, *([_cell(row[name]) for name in names] for row in rows)], right)


def _cell(value: object) -> str:
    match value:
        case None:
            return "-"
        case bool():
            return "yes" if value else "no"
        case float():
            return f"{value:.6g}"
    return printable(str(value))
