"""The limits that a policy sets on a model's cost, as they are typed."""

import re
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from modelindex.errors import UsageError

Precision = Literal["int4", "int8", "float8", "float16", "bfloat16", "float32", "fp8", "fp16", "bf16", "fp32"]

_QUANTITY = re.compile(r"(\d{1,18}(?:\.\d+)?(?:e\+?\d\d?)?)\s*(.*)")
_POWERS = {prefix: power for power, prefix in enumerate("kmgt", 1)}
_COUNTS = {prefix: 1000**power for prefix, power in _POWERS.items()}
_BYTES = (
    {"b": 1, "bytes": 1}
    | {f"{prefix}b": factor for prefix, factor in _COUNTS.items()}
    | {f"{prefix}ib": 1024**power for prefix, power in _POWERS.items()}
)
_UNITS = {
    "max-size": ({"": 1} | _BYTES, 'size such as "50 MB" or "48 MiB"'),
    "max-growth": ({"%": 1} | _BYTES, 'growth such as "10%" or "2 MiB"'),
    "max-macs": ({"": 1, "b": 10**9} | _COUNTS, 'count such as "300M" or "1.5G"'),
    "max-memory": ({"": 1} | _BYTES, 'size such as "16 MB" or "15 MiB"'),
    "max-delegate-calls": ({"": 1}, "count such as 3"),
}


class Budgets(Struct, kw_only=True, rename="kebab"):
    precision: Precision | None = None
    max_size: str | None = None
    max_growth: str | None = None
    max_macs: str | None = None
    max_memory: str | None = None
    max_delegate_calls: str | None = None

    def limits(self) -> Iterator[tuple[str, str, float]]:
        """Each key that is set, with its text and its number: bits, bytes, percent or a count."""
        if self.precision:
            yield "precision", self.precision, int(re.sub(r"\D", "", self.precision))
        for key, (units, example) in _UNITS.items():
            if text := getattr(self, key.replace("-", "_")):
                quantity = _QUANTITY.fullmatch(text.lower().replace("_", ""))
                if not quantity or quantity[2] not in units:
                    raise UsageError(f"{key}: `{text}` is no {example}")
                yield key, text, round(float(quantity[1]) * units[quantity[2]], 3)
