"""Arrays that a model took or gave: their statistics, how two of them differ, and their files."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

DEFAULT_TOLERANCE = 1e-4
INDEX = "index.json"
_NOISE = 1e-6
_LEAST_COSINE = 0.98
_LEAST_TOP_K_AGREEMENT = 0.9
_GREATEST_NORM_CHANGE = 0.2
_TOP_K = 5
_TOLERANCE_OF_NARROW_TYPES = {"float16": 1e-2, "bfloat16": 5e-2}
_LONGEST_FILE_NAME = 120


@dataclass
class NamedArray:
    """`array` is float32 where numpy lacks `dtype`, as for bfloat16."""

    name: str
    dtype: str
    array: NDArray[Any] = field(repr=False)
    operator: str | None = None
    lod: list[list[int]] = field(default_factory=list)
    """Of a Paddle sequence input: for each level, the lengths."""

    @property
    def shape(self) -> list[int]:
        return list(self.array.shape)

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.array).all())

    @np.errstate(all="ignore")
    def statistics(self) -> dict[str, Any]:
        """NaNs are counted, and left out of the rest. A complex number stands for its magnitude."""
        numbers = (np.abs(self.array) if self.array.dtype.kind == "c" else self.array).ravel()
        numbers = numbers.astype(np.uint8) if numbers.dtype == bool else numbers
        nans = np.isnan(numbers)
        known = numbers[~nans] if nans.any() else numbers
        total = float(known.sum(dtype=np.float64))
        return {
            "sum": total,
            "min": known.min().item() if known.size else None,
            "max": known.max().item() if known.size else None,
            "mean": total / known.size if known.size else None,
            "nan_count": int(nans.sum()),
            "inf_count": int(np.isinf(known).sum()),
            "first": numbers[:4].tolist(),
        }


@dataclass
class Comparison:
    """Two values that should be equal. The errors are infinite if the shapes differ, or only one has a NaN."""

    name: str
    other_name: str
    operator: str | None
    shape: list[int]
    other_shape: list[int]
    max_error: float
    relative_error: float
    """`max_error`, over the largest magnitude in the first value."""
    agrees: bool
    cosine: float | None = None
    """Only where quantized models are compared."""
    top_k_agreement: float | None = None
    """The share of rows in which each value's greatest element is in the other's top 5, or top half if that is less."""


@np.errstate(all="ignore")
def compare(one: NamedArray, other: NamedArray, tolerance: float | None = None) -> Comparison:
    """Shapes may differ in dimensions of 1: older frameworks have no scalars."""
    if tolerance is None:
        tolerance = max(_TOLERANCE_OF_NARROW_TYPES.get(value.dtype, DEFAULT_TOLERANCE) for value in (one, other))
    error, scale = math.inf, 1.0
    a, b = (value.array.squeeze() for value in (one, other))
    if a.shape == b.shape:
        differs = (a != b) & ~(np.isnan(a) & np.isnan(b))
        wide = np.result_type(a, b, np.float64)
        gaps = np.abs(a[differs].astype(wide) - b[differs].astype(wide))
        error = float(np.where(np.isnan(gaps), np.inf, gaps).max(initial=0))
        scale = float(np.abs(a[np.isfinite(a)].astype(wide)).max(initial=0))
    is_exact = a.dtype.kind in "biu" or not tolerance
    agrees = error <= (0 if is_exact else tolerance * scale + _NOISE)
    relative = error / scale if scale else (error and math.inf)
    return Comparison(one.name, other.name, one.operator, one.shape, other.shape, error, relative, agrees)


@np.errstate(all="ignore")
def compare_quantized(one: NamedArray, other: NamedArray) -> Comparison:
    """Quantization moves every element, so values agree if their direction, length and ranking do."""
    found = compare(one, other)
    a, b = (np.atleast_1d(value.array.squeeze()) for value in (one, other))
    is_measure = all(each.dtype.kind == "f" or each.dtype.name in ("int8", "uint8") for each in (a, b))
    if not (is_measure and math.isfinite(found.max_error)):
        return found
    # Masked scores are infinite, and in both values alike.
    x, y = (each[np.isfinite(a)].astype(np.float64) for each in (a, b))
    lengths = float(np.linalg.norm(x)), float(np.linalg.norm(y))
    if not all(lengths):
        return found
    found.cosine = float(x @ y) / math.prod(lengths)
    is_close = found.cosine >= _LEAST_COSINE and min(lengths) >= max(lengths) * (1 - _GREATEST_NORM_CHANGE)
    if a.shape[-1] > 2:
        found.top_k_agreement = float((_best_is_in_top(a, b) & _best_is_in_top(b, a)).mean())
        is_close &= found.top_k_agreement >= _LEAST_TOP_K_AGREEMENT
    found.agrees |= is_close
    return found


def _best_is_in_top(one: NDArray[Any], other: NDArray[Any]) -> Any:
    """For each row. Quantized scores often tie, and then any of the best will do."""
    k = min(_TOP_K, math.ceil(one.shape[-1] / 2))
    least = np.partition(other, -k)[..., -k, None]
    return ((one == one.max(-1, keepdims=True)) & (other >= least)).any(-1)


def file_names(values: Iterable[NamedArray], as_text: bool) -> Iterator[str]:
    taken = set()
    for number, value in enumerate(values):
        stem = safe = re.sub(r"[^A-Za-z0-9_%.-]|^[.-]", "_", value.name)[:_LONGEST_FILE_NAME] or "_"
        while stem.lower() in taken:  # some file systems ignore case
            stem = f"{safe}~{number}" if stem == safe else f"{stem}~"
        taken.add(stem.lower())
        yield f"{stem}.{'txt' if as_text else 'npy'}"


def save_values(values: Sequence[NamedArray], folder: Path, as_text: bool = False) -> None:
    """A file for each value, and an index, which gives each name its file."""
    folder.mkdir(parents=True, exist_ok=True)
    files: dict[str, str] = {}
    for value, name in zip(values, file_names(values, as_text), strict=True):
        path = folder / name
        files[value.name] = name
        path.unlink(missing_ok=True)  # a link under this name is not followed
        if as_text:
            rows = value.array.reshape(-1, value.shape[-1]) if value.array.size and value.shape else value.array.ravel()
            digits = "%d" if rows.dtype.kind in "biu" else "%.17g" if rows.dtype.itemsize >= 8 else "%.9g"
            np.savetxt(path, rows, digits, header=f"{value.dtype} {value.shape}")
        else:
            np.save(path, value.array)
    (folder / INDEX).unlink(missing_ok=True)
    (folder / INDEX).write_text(json.dumps(files, indent=2) + "\n", encoding="utf-8")
