"""The protobuf ProgramDesc: `__model__`, `.pdmodel` or any other name."""

from collections import Counter
from collections.abc import Container, Iterator
from typing import Any

from modelindex._native import Source, escape
from modelindex.errors import DamagedError
from modelindex.formats.graph import Node, Value
from modelindex.formats.paddle.codes import (
    DTYPES,
    KERNEL_ATTRIBUTE,
    KINDS,
    SCHEMA,
    STORED_KINDS,
    full_schema,
    lite_targets,
)
from modelindex.formats.paddle.facts import decode_with_companions, is_optimizer
from modelindex.formats.paddle.ir import Block, Operation, Program, Variable
from modelindex.schema import Artifact
from modelindex.storage.folder import ModelFile

# The field that holds an attribute's value, by the attribute's type.
_VALUE_FIELDS = dict(
    enumerate(
        (
            *("int", "float", "string", "ints", "floats", "strings", "bool", "bools", "block"),
            *("long", "blocks", "longs", "doubles", "var", "vars", "double", "scalar", "scalars"),
        )
    )
)
_FLAG_FIELDS = {1: "float", 6: "bool"}
_CONTROL_FLOW = {"while", "conditional_block", "recurrent"}


def decode(file: ModelFile, artifact: Artifact) -> None:
    decode_with_companions(parse, file, artifact)


def parse(source: Source) -> Program:
    data = source.read()
    message = SCHEMA.parse("Program", data, "the program")
    blocks = message.blocks
    if not blocks:
        raise DamagedError("the program has no blocks")
    ops = [op for block in blocks for op in block.ops]
    counts = Counter([op.type for op in ops])
    if "" in counts:
        raise DamagedError("the program is corrupt: an operator has no type")

    def of_type(wanted: Container[str]) -> list[Any]:
        return [op for op in ops if op.type in wanted] if wanted else []

    for op in of_type(counts.keys() & _CONTROL_FLOW):  # a file cut between two blocks still parses
        if (body := _attribute(op, "sub_block")) is not None and not 0 <= body.block < len(blocks):
            raise DamagedError(
                f"the program is truncated or corrupt: it lacks block {body.block}, the body of {op.type}"
            )

    main = {var.name: var for var in blocks[0].vars}
    declared = [*main.values(), *(var for block in blocks[1:] for var in block.vars)]
    persistable = [_variable(var) for var in reversed(declared) if var.persistable]  # the outermost one wins

    def values(slot: Any) -> list[Value]:
        return [_variable(main[name]) if name in main else Variable(name) for name in slot.vars]

    def read_costs(operators: Container[str]) -> Iterator[Node]:
        for op in of_type(operators):
            outputs = [value for slot in op.outputs() for value in values(slot)]
            yield Node(op.type, [(slot.name, values(slot)) for slot in op.inputs()], outputs)

    version = message.version.number
    from_lite = bool(ops) and _attribute(ops[0], KERNEL_ATTRIBUTE) is not None
    kernels = [_attribute(op, KERNEL_ATTRIBUTE) for op in ops] if from_lite else []
    return Program(
        format_version=str(version),
        producer_version=f"{version // 10**6}.{version // 1000 % 1000}.{version % 1000}" if version > 0 else None,
        feeds=_ports([(op, op.outputs()) for op in of_type({"feed"})], main),
        fetches=_ports([(op, op.inputs()) for op in of_type({"fetch"})], main),
        parameters={var.name: var for var in persistable if var.kind in STORED_KINDS},
        operator_counts=counts,
        branch_operators=sorted(counts.keys() - {op.type for op in blocks[0].ops}) if len(blocks) > 1 else [],
        block_count=len(blocks),
        op_versions={pair.name: pair.version.number for pair in message.op_versions.pairs if pair.name in counts},
        optimizer_state=_optimizer_state(of_type(set(filter(is_optimizer, counts)))),
        lite_targets=lite_targets(escape(kernel.string) for kernel in kernels if kernel is not None),
        read_blocks=lambda: list(map(_block, full_schema().parse("Program", data, "the program").blocks)),
        read_operands=lambda: {name for op in ops for slot in op.inputs() for name in slot.vars},
        read_costs=read_costs,
        read_modes=lambda operators: [Node(op.type, _flags(op), []) for op in of_type(operators)],
    )


def _ports(ops: list[tuple[Any, Any]], variables: dict[str, Any]) -> list[Variable]:
    """The variables in the given slots of feed or fetch operators, by column."""
    if len(ops) > 1:
        ops.sort(key=lambda entry: getattr(_attribute(entry[0], "col"), "int", 0))
    names = [name for _, slots in ops for slot in slots for name in slot.vars]
    return [_variable(variables[name]) if name in variables else Variable(name) for name in names]


def _optimizer_state(optimizers: list[Any]) -> set[str]:
    slots = (slot for op in optimizers for slot in op.inputs() if slot.name.lower() not in ("param", "params"))
    return {name for slot in slots for name in slot.vars}


def _attribute(op: Any, name: str) -> Any:
    return next((attr for attr in op.attrs() if attr.name == name), None)


def _flags(op: Any) -> list[tuple[str, object]]:
    return [(attr.name, getattr(attr, _FLAG_FIELDS[attr.type])) for attr in op.attrs() if attr.type in _FLAG_FIELDS]


def _variable(var: Any) -> Variable:
    declared = var.type()
    kind = KINDS.get(declared.kind, "unknown")
    if kind in ("tensor", "tensor_array") and (lod := getattr(declared, kind)).tensor:
        tensor, level = lod.tensor, lod.level
    elif kind == "selected_rows":
        tensor, level = declared.selected_rows, 0
    else:
        return Variable(var.name, kind=kind, persistable=var.persistable)
    return Variable(
        var.name, DTYPES.get(tensor.dtype), list(tensor.dims), kind, lod_level=level, persistable=var.persistable
    )


def _block(block: Any) -> Block:
    return Block({var.name: _variable(var) for var in block.vars}, [_operation(op) for op in block.ops])


def _operation(op: Any) -> Operation:
    inputs, outputs = ({slot.name: list(slot.vars) for slot in slots()} for slots in (op.inputs, op.outputs))
    operation = Operation(op.type, inputs, outputs, {})
    for attr in op.attrs():
        field = _VALUE_FIELDS.get(attr.type)
        value = getattr(attr, field) if field else None
        operation.attributes[attr.name] = _plain(value)
        if field in ("block", "blocks"):
            operation.blocks += attr.blocks if field == "blocks" else [attr.block]
    return operation


def _plain(value: Any) -> object:
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, bytes):
        return escape(value)
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return {1: value.bool, 2: value.long, 3: value.double}.get(value.type, complex(value.c.real, value.c.imaginary))
