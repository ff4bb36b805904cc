"""ONNX Runtime's `InferenceSession` on the CPU provider. `describers/onnx_runtime.py` explains an operator's entry."""

from collections.abc import Iterator
from functools import cache, partial
from typing import NamedTuple

from modelindex.checks.runtimes.calls import ABSENT, CALL_NEEDS, UNKNOWN, Call, judge_unread, parse_call
from modelindex.checks.runtimes.facts import ANY_ARGUMENTS, Loader
from modelindex.checks.runtimes.judge import (
    DESCRIBE_BUILD,
    Feature,
    Gap,
    Judge,
    Need,
    condition,
    judge_feature,
    judge_version,
)
from modelindex.checks.runtimes.releases import runtimes_of

LOADERS = ("onnxruntime",)
NEEDS = f"""
SELECT entry, loader, format, 'ir', 'ir', try_cast(format_version AS BIGINT) FROM models WHERE format = 'onnx'
UNION ALL
SELECT entry, loader, format, 'version', 'ort', try_cast(format_version AS BIGINT) FROM models WHERE format = 'ort'
UNION ALL
SELECT entry, loader, format, 'name', name, 0 FROM called WHERE format = 'ort'
UNION ALL
SELECT entry, loader, format, 'opset', unnest(opsets), 0 FROM facts WHERE format = 'onnx'
UNION ALL
SELECT entry, loader, format, 'feature', 'no_opset', 0 FROM facts WHERE format = 'onnx' AND opsets IS NULL
UNION ALL
{CALL_NEEDS}
"""

_EXPORT = "export the model again"
_CONVERT = "convert the .onnx again with the release that will load it"
FEATURES = {"no_opset": Feature("format", "it imports no opset, as before IR version 3", _EXPORT, ever_loads=False)}
_NEED_NO_KERNEL = ("Constant", "Identity", "Dropout", "Shape")
"""The optimizer removes them."""
_MOST_OPSETS = 64

Types = dict[str, list[str]]


class Schema(NamedTuple):
    inputs: list[str]
    outputs: list[str]
    attributes: list[str]
    allowed: Types
    kernels: list[Types]
    function_opsets: list[int]


@cache
def _schema(entry: str) -> Schema:
    places, attributes, allowed, kernels, opsets = entry.split(" | ")
    inputs, outputs = (side.split(",") if side else [] for side in places.split("->"))
    found = [] if kernels == "none" else [*map(_types, kernels.split(";"))]
    return Schema(inputs, outputs, attributes.split(), _types(allowed), found, [*map(int, opsets.split())])


def _types(text: str) -> Types:
    return {name: listed.split(",") for name, _, listed in (item.partition("=") for item in text.split())}


def _ir(need: Need, loader: Loader) -> Iterator[Gap]:
    highest = loader.facts.versions.get("ir", (0, 0))[1]
    remedy = f"if it uses no newer type, set `model.ir_version = {highest}` with the onnx package and save it"
    return judge_version(need, loader, remedy, "IR")


def _opset(need: Need, loader: Loader) -> Iterator[Gap]:
    """Every import of a domain that the release knows is checked, whether or not a node uses it."""
    domain, _, version = need.subject.rpartition(":")
    highest = loader.facts.versions.get(domain, (0, int(version)))[1]
    if int(version) > highest and domain not in ("ir", "ort"):
        remedy = f"{_EXPORT} with opset {highest} of {domain}, or drop that import if no node uses it"
        if domain == "ai.onnx":
            remedy = f"{_EXPORT} with `opset_version={highest}`"
        yield Gap("opset-version", domain, f"it imports opset {version} of {domain}", f"reads up to {highest}", remedy)


def _operators(loader: Loader) -> dict[str, str]:
    """Before 1.16 a release lists none, and is held against those of 1.16."""
    return loader.facts.operators or runtimes_of("onnxruntime")["1.16"].loaders[0].facts.operators or {}


def _name(need: Need, loader: Loader) -> Iterator[Gap]:
    """An operator of a .ort file, whose types are not read."""
    name, operators = need.subject, _operators(loader)
    if name not in operators and not any(f"{name}:{since}" in operators for since in range(_MOST_OPSETS)):
        yield Gap("operator", name, f"it calls {name}", "has no such operator", _CONVERT)


def _call(need: Need, loader: Loader) -> Iterator[Gap]:
    call = parse_call(need.subject)
    operators = _operators(loader)
    name, domain = call.operator, call.operator.rpartition(".")[0] or "ai.onnx"
    _, highest = loader.facts.versions.get(domain, (0, None))
    if highest and call.version > highest:
        yield from _opset(Need("opset", f"{domain}:{call.version}", 0), loader)
        return
    if operators.get(name) == ANY_ARGUMENTS:
        return
    opset = min(call.version or highest or 1, _MOST_OPSETS)
    entry = next(filter(None, (operators.get(f"{name}:{since}") for since in range(opset, 0, -1))), None)
    if entry is None and "." in name:
        remedy = f"register the library that has it, or {_EXPORT} without it; {DESCRIBE_BUILD}"
        yield Gap("operator", name, f"it calls {name}", "has no such operator", remedy)
    elif entry is None or entry == "deprecated":
        limit = "has no such operator in that opset" if entry is None else "has dropped it from that opset"
        remedy = f"{_EXPORT} with an opset that has the operator, or without it"
        yield Gap("operator", name, f"it calls {name} in opset {opset}", limit, remedy)
    else:
        schema = _schema(entry)
        if loader.facts.operators is None:
            yield condition("if onnxruntime has the operators of 1.16, as earlier releases list none")
        yield from list(_arguments(call, schema, loader)) or _kernel(call, schema, opset)


def _arguments(call: Call, schema: Schema, loader: Loader) -> Iterator[Gap]:
    name, remedy = call.operator, f"{_EXPORT} for that release"
    for side, given, taken in ("inputs", call.inputs, schema.inputs), ("outputs", call.outputs, schema.outputs):
        if len(given) > len(taken) and not (taken and taken[-1].endswith("*")):
            yield Gap("arguments", name, f"its {name} has {len(given)} {side}", f"takes at most {len(taken)}", remedy)
    passed = [attribute.partition("=")[0] for attribute in call.attributes]
    for key, attribute in zip(passed, call.attributes, strict=True):
        if not ({key, f"{key}!", "*"} & {*schema.attributes} or key.startswith("__")):
            yield Gap("arguments", name, f"it passes `{key}` to {name}", "has no such attribute", remedy)
        elif not loader.facts.features.get(f"{name} {attribute}", True):
            yield Gap("arguments", name, f"it passes `{attribute}` to {name}", "has no kernel for that value", remedy)
    for attribute in schema.attributes:
        if attribute.endswith("!") and attribute[:-1] not in passed:
            yield Gap("arguments", name, f"its {name} has no `{attribute[:-1]}`", "requires that attribute", remedy)


def _bindings(call: Call, schema: Schema) -> Iterator[tuple[str, str]]:
    """Each type parameter of the schema with a type that the call is known to give it."""
    for given, taken in (call.inputs, schema.inputs), (call.outputs, schema.outputs):
        for place, dtype in enumerate(given):
            parameter = taken[min(place, len(taken) - 1)].rstrip("?*")
            if dtype not in (UNKNOWN, ABSENT) and parameter != "_":
                yield parameter, dtype


def _kernel(call: Call, schema: Schema, opset: int) -> Iterator[Gap]:
    name, remedy = call.operator, f"cast its inputs to another type, such as float32, and {_EXPORT}"
    bound: dict[str, str] = {}
    for parameter, dtype in _bindings(call, schema):
        if dtype not in schema.allowed.get(parameter, [parameter]):
            yield Gap(
                "type", name, f"its {name} has a tensor of {dtype}", f"does not allow that in opset {opset}", remedy
            )
            return
        if bound.setdefault(parameter, dtype) != dtype:
            yield Gap("type", name, f"its {name} mixes {bound[parameter]} and {dtype}", "needs one type there", remedy)
            return
    # Where float16 has no kernel, the runtime casts it to float32.
    widened = {parameter: "float32" if dtype == "float16" else dtype for parameter, dtype in bound.items()}
    fits = any(
        all(dtype in kernel.get(parameter, [dtype]) for parameter, dtype in types.items())
        for kernel in schema.kernels
        for types in (bound, widened)
    )
    if fits or opset in schema.function_opsets or name in _NEED_NO_KERNEL:
        return
    if schema.kernels:
        types = " and ".join(dict.fromkeys(bound.values()))
        yield Gap("kernel", name, f"it calls {name} on {types}", f"has no CPU kernel for that in opset {opset}", remedy)
    else:
        remedy = f"{_EXPORT} with another opset or without it, or run it on a provider that has it"
        yield Gap("kernel", name, f"it calls {name} in opset {opset}", "has no CPU kernel for it", remedy)


JUDGES: dict[str, Judge] = {
    "ir": _ir,
    "opset": _opset,
    "feature": partial(judge_feature, FEATURES),
    "call": _call,
    "unread": judge_unread,
    "name": _name,
    "version": partial(judge_version, remedy=_CONVERT, label=".ort format"),
}
