"""The interpreter of LiteRT and tflite-runtime, through `allocate_tensors`.

`describers/litert.py` explains an operator's entry.
"""

from collections.abc import Iterator

from modelindex.checks.runtimes.calls import ABSENT, CALL_NEEDS, Call, judge_unread, parse_call
from modelindex.checks.runtimes.facts import ANY_ARGUMENTS, Loader
from modelindex.checks.runtimes.judge import DESCRIBE_BUILD, Gap, Judge, Need, judge_version
from modelindex.formats.tflite_codes import BUILTIN_OPERATORS, DTYPES

LOADERS = ("litert", "tflite-runtime")
NEEDS = f"""
SELECT entry, loader, format, 'version', 'schema', try_cast(format_version AS BIGINT) FROM models
UNION ALL
{CALL_NEEDS}
"""

_CONVERT = "convert the model again with a converter that is no newer than the runtime"
_BUILTINS = frozenset(BUILTIN_OPERATORS.values())
_TYPE_NUMBERS = {name: number for number, name in DTYPES.items()}
_RUN_BY_XNNPACK = ("Convolution2DTransposeBias", "MaxPoolingWithArgmax2D", "MaxUnpooling2D")
"""MediaPipe's custom operators, which LiteRT's default delegate takes. That of tflite-runtime does not."""


def _call(need: Need, loader: Loader) -> Iterator[Gap]:
    call, operators = parse_call(need.subject), loader.facts.operators or {}
    name = call.operator
    highest = loader.facts.versions.get("tensor_type", (0, 127))[1]
    for dtype in dict.fromkeys(call.inputs + call.outputs):
        if dtype != ABSENT and int(_TYPE_NUMBERS.get(dtype, dtype.removeprefix("type"))) > highest:
            yield Gap("type", dtype, f"it has tensors of {dtype}", "has no such type", _CONVERT)
    if name.startswith("BUILTIN_"):  # newer than modelindex, and perhaps known to a dump
        code = f"code={name.removeprefix('BUILTIN_')} "
        yield from _builtin(call, next((entry for entry in operators.values() if entry.startswith(code)), ""))
    elif name in _BUILTINS and operators.get(name) != ANY_ARGUMENTS:
        yield from _builtin(call, operators.get(name, ""))
    elif not (
        name in operators or "unused" in call.attributes or (name in _RUN_BY_XNNPACK and loader.name == "litert")
    ):
        remedy = f"register it, or the delegate that runs it, with the interpreter; {DESCRIBE_BUILD}"
        if name.startswith("Flex"):
            remedy = f"link the Flex delegate, or convert the model without SELECT_TF_OPS; {DESCRIBE_BUILD}"
        yield Gap("operator", name, f"it calls {name}", "has no such operator", remedy, "deferred" in call.attributes)


def _builtin(call: Call, entry: str) -> Iterator[Gap]:
    """Each one that the file lists must be there in its version, even if nothing calls it."""
    name = call.operator
    facts = {key: listed.split(",") for key, _, listed in (item.partition("=") for item in entry.split())}
    refused, is_deferred = facts.get("refuses", []), "deferred" in call.attributes
    remedy = "cast its inputs to another type, such as float32, and convert the model again"
    if not facts:
        yield Gap("operator", name, f"it needs {name}", "has no such operator", _CONVERT)
    elif str(call.version) not in (versions := facts["versions"]):
        limit = f"has only {versions[0]}" if len(versions) == 1 else f"has {versions[0]} to {versions[-1]}"
        yield Gap("operator-version", name, f"it needs version {call.version} of {name}", limit, _CONVERT)
    elif call.inputs and call.inputs[0] in refused:
        yield Gap("kernel", name, f"it calls {name} on {call.inputs[0]}", "has no kernel for that", remedy, is_deferred)
    elif "mixed" in refused and len(set(call.inputs)) > 1:
        found = f"its {name} mixes {' and '.join(call.inputs)}"
        yield Gap("type", name, found, "needs one type there", remedy, is_deferred)


JUDGES: dict[str, Judge] = {"version": judge_version, "call": _call, "unread": judge_unread}
