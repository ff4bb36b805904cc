"""What a program's operators say about how well it was lowered."""

import re
from collections.abc import Iterable
from functools import lru_cache

from modelindex.schema import Artifact, Operator

_NAME = re.compile(r"(?:executorch\.exir\.dialects\.backend\.ops\.)?(\w+)(?:::|\.)(\w+)")
_HEAVY = re.compile(
    r"_?(convolution|conv(_transpose)?[123]d|(mixed_)?(linear|mm)|addmm|bmm|baddbmm|addbmm|matmul|int_mm"
    r"|scaled_dot_product\w*attention\w*)"
)
_STOCK_NAMESPACES = {"aten", "quantized_decomposed"}
_VENDOR_NAMESPACES = {"cortex_m", "cadence", "llama", "torchao", "et_vk", "tosa", "nxp", "qti_aisw", "metal"}


def note_kernels(artifact: Artifact, operators: Iterable[Operator]) -> None:
    for name in dict.fromkeys(operator.name for operator in operators if operator.delegate is None):
        if role := _role(name):
            artifact.note(role, name)


@lru_cache(maxsize=4096)
def _role(operator: str) -> str | None:
    match = _NAME.match(operator)
    if match and match[1] in _VENDOR_NAMESPACES:
        return "vendor_kernel"
    if match and match[1] in _STOCK_NAMESPACES and _HEAVY.fullmatch(match[2]):
        return "heavy_kernel"
    return None
