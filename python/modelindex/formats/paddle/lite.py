"""Paddle-Lite's `.nb`: a header, a flatbuffer program, and the parameters."""

import math
import struct
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from modelindex._native import Source, item_size
from modelindex.errors import DamagedError, FormatError
from modelindex.formats.paddle.codes import DTYPES, KERNEL_ATTRIBUTE, KINDS, lite_targets
from modelindex.formats.paddle.facts import describe_program, describe_weights
from modelindex.formats.paddle.ir import Block, Operation, Program, Variable
from modelindex.formats.paddle.weights import Weights
from modelindex.formats.wire.flatbuffer import Table, root_table
from modelindex.schema import Artifact
from modelindex.storage.folder import ModelFile
from modelindex.stubs import Array

_HEADER = struct.Struct("<H16sQ")
_PARAMS_HEADER = struct.Struct("<HHHHI")
_PARAM_HEADER = struct.Struct("<II")
_PORTS = ("feed", "fetch")
_BLOCK, _BLOCKS = 8, 10
# How to read an attribute's value, by the attribute's type.
_VALUES: dict[int, Callable[[Table], object]] = {
    0: lambda attr: attr.number(2, "i"),
    1: lambda attr: float(attr.number(3, "f")),
    2: lambda attr: attr.string(4),
    3: lambda attr: attr.numbers(5, "i"),
    4: lambda attr: attr.numbers(6, "f"),
    5: lambda attr: attr.strings(7),
    6: lambda attr: bool(attr.number(8, "?")),
    7: lambda attr: attr.numbers(9, "?"),
    _BLOCK: lambda attr: attr.number(10, "i"),
    9: lambda attr: attr.number(11, "q"),
    _BLOCKS: lambda attr: attr.numbers(12, "i"),
    11: lambda attr: attr.numbers(13, "q"),
}


class _Sections(NamedTuple):
    meta_version: int
    optimizer_version: str
    program: Source
    params: Source


def decode(file: ModelFile, artifact: Artifact) -> None:
    sections = _split(file.source)
    artifact.format_version, artifact.producer_version = str(sections.meta_version), sections.optimizer_version
    if sections.meta_version == 0:
        artifact.tensor_count = -1
        return
    program = parse(file.source)
    describe_program(program, artifact)
    describe_weights(program, read_weights(file.source, program), artifact)


def parse(source: Source) -> Program:
    sections = _split(source)
    if sections.meta_version == 0:
        raise FormatError(
            f"this .nb is in the private encoding of Paddle-Lite {sections.optimizer_version}, of which only the"
            " header is read: convert the original model again with Paddle-Lite 2.7 or later"
        )
    return _program(sections)


def _split(source: Source) -> _Sections:
    meta_version, version, size = _HEADER.unpack(source.read(0, _HEADER.size))
    if _HEADER.size + size > source.size:
        raise DamagedError(
            f"the file is truncated: it has {source.size:,} bytes, but its program alone has {size:,}", kind="truncated"
        )
    text = version.partition(b"\0")[0].decode(errors="replace")  # garbage follows the NUL
    return _Sections(meta_version, text, source.slice(_HEADER.size, size), source.slice(_HEADER.size + size))


def _program(sections: _Sections) -> Program:
    blocks = root_table(sections.program).tables(0)
    if not blocks:
        raise DamagedError("the program has no blocks")
    ops = [(_type(op), op) for block in blocks for op in block.tables(3)]
    declared = {var.string(0): var for block in reversed(blocks) for var in block.tables(2)}
    persistable = [_variable(var) for name, var in declared.items() if var.number(2, "?") and name not in _PORTS]

    def ports(kind: str) -> list[Variable]:
        by_column = sorted((_operation(op) for its_kind, op in ops if its_kind == kind), key=_column)
        slots = (op.outputs.get("Out", []) if kind == "feed" else op.inputs.get("X", []) for op in by_column)
        return [_variable(declared[name]) if name in declared else Variable(name) for slot in slots for name in slot]

    return Program(
        format_version=str(sections.meta_version),
        producer_version=sections.optimizer_version,
        feeds=ports("feed"),
        fetches=ports("fetch"),
        parameters={variable.name: variable for variable in persistable if variable.kind == "tensor"},
        operator_counts=Counter(kind for kind, _ in ops),
        block_count=len(blocks),
        lite_targets=lite_targets({_kernel(op) for _, op in ops}),
        read_blocks=lambda: [_block(block) for block in blocks],
    )


def _type(op: Table) -> str:
    if not (kind := op.string(0)):
        raise DamagedError("the program is corrupt: an operator has no type")
    return kind


def _kernel(op: Table) -> str:
    attrs = (op.item(3, index) for index in range(op.length(3)))  # sorted by name, so it comes early
    return next((attr.string(4) or "" for attr in attrs if attr.string(0) == KERNEL_ATTRIBUTE), "")


def _column(op: Operation) -> int:
    return column if isinstance(column := op.attributes.get("col"), int) else 0


def _block(block: Table) -> Block:
    variables = [_variable(var) for var in block.tables(2)]
    return Block({variable.name: variable for variable in variables}, [_operation(op) for op in block.tables(3)])


def _variable(var: Table) -> Variable:
    declared = var.required_table(1)
    kind = KINDS.get(declared.number(0, "i"), "unknown")
    variable = Variable(var.string(0) or "", kind=kind, persistable=bool(var.number(2, "?")))
    if kind == "tensor" and (lod := declared.table(2)) and (tensor := lod.table(0)) and tensor.length(1):
        variable.dtype, variable.shape = DTYPES.get(tensor.number(0, "i")), tensor.numbers(1, "q")
        variable.lod_level = lod.number(1, "i")
    return variable


def _operation(op: Table) -> Operation:
    inputs, outputs = ({slot.string(0) or "": slot.strings(1) for slot in op.tables(side)} for side in (1, 2))
    operation = Operation(_type(op), inputs, outputs, {})
    for attr in op.tables(3):
        code = attr.number(1, "i")
        name = attr.string(0) or ""
        operation.attributes[name] = _VALUES[code](attr) if code in _VALUES else None
        if code == _BLOCKS:
            operation.blocks += attr.numbers(12, "i")
        elif code == _BLOCK or name == "sub_block":  # the optimizer writes its own as a plain integer
            operation.blocks.append(attr.number(10 if code == _BLOCK else 2, "i"))
    return operation


def read_weights(source: Source, program: Program) -> Weights:
    sections = _split(source)
    params = root_table(sections.params).tables(0) if sections.meta_version == 1 else _params(sections.params)
    arrays = dict(map(_array, params))
    if missing := sorted(program.parameters.keys() - arrays):
        raise DamagedError(f"the file lacks {len(missing)} of the program's parameters, such as {missing[0]}")
    # The optimizer changes types and shapes of weights without declaring them again, so what is stored is what counts.
    for name, array in arrays.items():
        program.parameters[name] = Variable(name, array.dtype, list(array.shape), persistable=True)
    return Weights("embedded", arrays)


def _params(source: Source) -> Iterator[Table]:
    def need(end: int) -> None:
        if end > source.size:
            raise DamagedError(
                f"the file is truncated: its parameters lack at least {end - source.size:,} bytes", kind="truncated"
            )

    need(_PARAMS_HEADER.size)
    _, _, header_size, count, _ = _PARAMS_HEADER.unpack(source.read(0, _PARAMS_HEADER.size))
    offset = 6 + header_size
    for _ in range(count):
        need(offset + _PARAM_HEADER.size)
        size, skip = _PARAM_HEADER.unpack(source.read(offset, _PARAM_HEADER.size))
        if skip > size:
            raise DamagedError("the parameters are corrupt: an entry starts after its end")
        need(offset + 4 + size)
        yield root_table(source.slice(offset + 4 + skip, size - skip))
        offset += 4 + size


def _array(param: Table) -> tuple[str, Array]:
    name, tensor = param.string(1) or "", param.required_table(3)
    dtype, shape = DTYPES.get(tensor.number(3, "i")), tuple(tensor.numbers(2, "q"))
    data = tensor.blob(4) or Source(b"")
    if dtype is None or min(shape, default=0) < 0 or data.size < math.prod(shape) * (item_size(dtype) or 1):
        raise DamagedError(f"the parameter {name} is corrupt: {data.size:,} bytes cannot hold {dtype} {list(shape)}")
    return name, Array("tensor", dtype, shape, data=data)
