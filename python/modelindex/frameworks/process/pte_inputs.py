"""What a .pte takes, and a bundled program's test cases. The runtime's Python bindings tell neither."""

from math import prod

from modelindex._native import Source
from modelindex.formats.executorch.container import read_layout
from modelindex.formats.executorch.program import Program, bundled_program, tensor_layout
from modelindex.formats.wire.flatbuffer import Table, root_table
from modelindex.frameworks.probe.values import NamedArray
from modelindex.stubs import Array

_TENSOR = 1


def read_arguments(source: Source, bundled: bool) -> dict[str, list[object]]:
    """For each method, a tensor's name, dtype and shape; any other argument is fixed at export, and is its value."""
    program = Program(bundled_program(root_table(source)) if bundled else source)
    return {
        method.name: [
            {"name": f"input.{place}", **tensor_layout(tensor)._asdict()} if tensor else constant
            for place, (tensor, constant) in enumerate(zip(method.inputs, method.constant_inputs, strict=True))
        ]
        for method in program.methods
    }


def read_test_case(bundle: Source, method: str) -> tuple[dict[str, NamedArray], list[NamedArray]]:
    """The inputs and expected outputs of a method's first case."""
    cases = [case for suite in root_table(bundle).tables(1) if suite.string(0) == method for case in suite.tables(1)]
    if not cases:
        return {}, []
    return {value.name: value for value in _tensors("input", cases[0], 0)}, _tensors("output", cases[0], 1)


def _tensors(prefix: str, case: Table, slot: int) -> list[NamedArray]:
    found = []
    for place, (tag, tensor) in enumerate(case.unions(slot)):
        if tag == _TENSOR:
            dtype, shape = read_layout(tensor, 0, 1)
            order = tensor.numbers(3, "B") or list(range(len(shape)))  # outermost dimension first
            strides = [prod(shape[inner] for inner in order[order.index(axis) + 1 :]) for axis in range(len(shape))]
            array = Array("tensor", dtype, tuple(shape), tuple(strides), data=tensor.blob(2))
            found.append(NamedArray(f"{prefix}.{place}", str(dtype), array.numpy()))
    return found
