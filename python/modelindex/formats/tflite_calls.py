"""The distinct calls of a TFLite model, with their types, as `artifacts.operator_calls` spells them."""

from collections.abc import Sequence

from modelindex.formats.tflite_codes import DTYPES
from modelindex.formats.wire.flatbuffer import Table, pick


def distinct_calls(model: Table, codes: Sequence[tuple[str, int]]) -> list[str]:
    """`codes` are the names and versions of its operators. One that nothing calls is listed without types.

    A call is `deferred` in the subgraph of a further signature, which is prepared only when that is first used.
    """
    entries = {signature.number(4, "I") for signature in model.tables(7)} - {0}
    calls: set[str] = set()
    unused = set(codes)
    for place, subgraph in enumerate(model.tables(2)):
        is_deferred = place in entries or (subgraph.string(4) or "").startswith("VALIDATION:")
        numbers = (tensor.number(1, "b") for tensor in subgraph.tables(0))
        types = [DTYPES.get(number) or f"type{number}" for number in numbers]
        for operator in subgraph.tables(3):
            name, version = code = pick(codes, operator.number(0, "I"), "operator code")
            unused.discard(code)
            inputs, outputs = (
                ",".join(
                    ["-" if index == -1 else pick(types, index, "tensor") for index in operator.numbers(slot, "i")]
                )
                for slot in (1, 2)
            )
            calls.add(f"{name}:{version}({inputs})->({outputs})" + " deferred" * is_deferred)
    return sorted(calls | {f"{name}:{version}()->() unused" for name, version in unused})
