"""An exported program with its weights, for scripts."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from modelindex._native import Source
from modelindex.errors import DamagedError, FormatError
from modelindex.formats import scan as scanner
from modelindex.formats.graph import Graph, Value
from modelindex.formats.torch.export_schema import Document
from modelindex.stubs import Array


@dataclass
class ExportedProgram:
    """A graph with its weights. A weight is not read until its `.numpy()` is called."""

    graph: Graph
    inputs: Sequence[Value]
    outputs: Sequence[Value]
    state_dict: dict[str, Any] = field(repr=False)
    constants: dict[str, Any] = field(repr=False)
    example_inputs: Any = field(repr=False)
    """`(args, kwargs)` with numpy arrays, or None."""
    range_constraints: dict[str, tuple[int | None, int | None]]
    schema_version: str
    opset_version: dict[str, int]


def build_program(
    graph: Graph,
    found: Document,
    *,
    state_dict: dict[str, Any],
    constants: dict[str, Any],
    example_inputs: Source | None,
) -> ExportedProgram:
    _ = graph.body  # so that a corrupt node is found now
    return ExportedProgram(
        graph=graph,
        inputs=graph.inputs,
        outputs=graph.outputs,
        state_dict=state_dict,
        constants=constants,
        example_inputs=load_values(example_inputs),
        range_constraints={
            symbol: (_bound(limits.get("min_val")), _bound(limits.get("max_val")))
            for symbol, limits in found.range_constraints.items()
        },
        schema_version=found.version,
        opset_version=found.opset_version,
    )


def load_weights(source: Source | None) -> dict[str, Any]:
    weights = scanner.load(source) if source is not None and source.size else {}
    if not isinstance(weights, dict):
        raise DamagedError("a state dict is no dictionary")
    return weights


def load_values(source: Source | None) -> Any:
    """A saved value, with each tensor as a numpy array; one that numpy cannot hold stays an `Array`."""
    converted: dict[int, object] = {}

    def convert(value: object) -> object:
        if id(value) not in converted:
            converted[id(value)] = value  # a container that holds itself ends here
            if isinstance(value, Array):
                with suppress(FormatError):
                    converted[id(value)] = value.numpy()
            elif isinstance(value, dict):
                converted[id(value)] = {key: convert(item) for key, item in value.items()}
            elif isinstance(value, list | tuple):
                converted[id(value)] = type(value)(map(convert, value))
        return converted[id(value)]

    return convert(scanner.load(source)) if source is not None and source.size else None


def _bound(limit: object) -> int | None:
    return limit if isinstance(limit, int) else None
