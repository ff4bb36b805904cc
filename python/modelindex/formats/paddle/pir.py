"""PIR, the JSON program of Paddle 3."""

from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Container, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

import msgspec
from msgspec import Raw, Struct, field

from modelindex._native import Source
from modelindex.errors import DamagedError, RefusedError
from modelindex.formats.graph import Node, Value
from modelindex.formats.paddle.facts import decode_with_companions, is_optimizer
from modelindex.formats.paddle.ir import Block, Operation, Program, Variable
from modelindex.schema import Artifact
from modelindex.storage.folder import ModelFile

_DIALECTS = {"0": "builtin", "1": "pd_op", "2": "cf", "3": "custom_op", "4": "pd_dist"}
_DTYPES = {
    "0.t_bool": "bool",
    "0.t_ui8": "uint8",
    "0.t_i8": "int8",
    "0.t_i16": "int16",
    "0.t_i32": "int32",
    "0.t_i64": "int64",
    "0.t_index": "int64",
    "0.t_f8e4m3fn": "float8_e4m3fn",
    "0.t_f8e5m2": "float8_e5m2",
    "0.t_bf16": "bfloat16",
    "0.t_f16": "float16",
    "0.t_f32": "float32",
    "0.t_f64": "float64",
    "0.t_c64": "complex64",
    "0.t_c128": "complex128",
}
_KINDS = {"t_dtensor": "tensor", "t_dense_tensor_array": "tensor_array", "t_vec": "vector"}
_EMPTY = Raw(b"[]")


class _Tagged(Struct, gc=False):
    """A type or an attribute's value."""

    tag: str = field(name="#")
    data: Raw = field(name="D", default=Raw(b"null"))
    special: str | None = field(name="VD", default=None)
    """INF, -INF or NaN, in place of data."""


class _Value(Struct, gc=False):
    id: int = field(name="%")
    type: _Tagged | None = field(name="TT", default=None)


class _Argument(_Value, gc=False):
    id: int = field(name="#")


class _Attribute(Struct, gc=False):
    name: str = field(name="N")
    value: _Tagged = field(name="AT")


class _Op(Struct, gc=False):
    """Most operators are only counted, so their parts stay raw until they are asked for."""

    type: str = field(name="#")
    attributes: Raw = field(name="A", default=_EMPTY)
    inputs: Raw = field(name="I", default=_EMPTY)
    outputs: Raw = field(name="O", default=_EMPTY)
    flags: Raw = field(name="OA", default=_EMPTY)
    regions: "tuple[_Region, ...]" = ()


class _Block(Struct, gc=False):
    ops: list[_Op]
    args: tuple[_Argument, ...] = ()


class _Region(Struct, gc=False):
    blocks: list[_Block]


class _Module(Struct):
    regions: tuple[_Region, ...]


class _Header(Struct):
    version: int


class _File(Struct):
    base_code: _Header
    program: _Module


class _TensorType(Struct, array_like=True, gc=False):
    element: _Tagged
    dims: list[int]
    layout: str = ""
    lod: tuple[Raw, ...] = ()


class _Parameter(Struct, array_like=True, gc=False):
    is_distributed: int
    is_parameter: int
    need_clip: int
    name: str


_file = msgspec.json.Decoder(_File).decode
_value = msgspec.json.Decoder(_Value).decode
_values = msgspec.json.Decoder(list[_Value]).decode
_attributes = msgspec.json.Decoder(list[_Attribute]).decode
_array = msgspec.json.Decoder(list[_Tagged]).decode
_tensor_type = msgspec.json.Decoder(_TensorType).decode
_parameter = msgspec.json.Decoder(_Parameter).decode
_integers = msgspec.json.Decoder(list[int]).decode


@contextmanager
def _json_errors_as_damage() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise RefusedError("the program is nested too deeply to read") from None
    except ValueError as error:  # msgspec's errors, and text that is not UTF-8
        raise DamagedError(f"the program is truncated or corrupt: {error}") from None


def decode(file: ModelFile, artifact: Artifact) -> None:
    decode_with_companions(parse, file, artifact)


@_json_errors_as_damage()
def parse(source: Source) -> Program:
    text = source.read().removeprefix(BOM_UTF8)
    if not text[-1024:].rstrip().endswith(b"}"):
        raise DamagedError("the program is truncated or corrupt: its JSON has no end", kind="truncated")
    file = _file(text)
    blocks = _blocks_in(file.program.regions)
    if not blocks:
        raise DamagedError("the program has no blocks")
    for block in blocks:  # grows as it is walked, so that bodies within bodies are found too
        blocks += [body for op in block.ops if op.regions for body in _blocks_in(op.regions)]
    ops = [op for block in blocks for op in block.ops]
    short_counts = Counter([op.type for op in ops])

    feeds, fetches = [], []
    stored: dict[int, Variable] = {}
    for op in ops:
        if op.type == "p":
            result = _value(op.outputs)
            if (variable := _declared_parameter(op, result)).persistable:
                stored[result.id] = variable
        elif op.type in ("1.data", "1.feed", "1.fetch"):
            column, variable = _port(op)
            if op.type == "1.fetch":
                fetches.append((column, variable))
            elif _is_stored_data(op):
                variable.persistable = True
                stored[_values(op.outputs)[0].id] = variable
            else:
                feeds.append(variable)
    optimizers = {short for short in short_counts if is_optimizer(_expand(short))}
    # An optimizer's first operand is the parameter. What else it reads from storage is its own state.
    state = [value.id for op in ops if op.type in optimizers for value in _values(op.inputs)[1:]] if optimizers else []
    return Program(
        format_version=str(file.base_code.version),
        feeds=feeds,
        fetches=[variable for _, variable in sorted(fetches, key=lambda fetch: fetch[0])],
        parameters={variable.name: variable for variable in stored.values()},
        operator_counts=Counter({_expand(short): count for short, count in short_counts.items()}),
        block_count=len(blocks),
        optimizer_state={stored[number].name for number in state if number in stored},
        read_blocks=lambda: _typed_blocks(blocks),
        read_operands=partial(_operands, ops, stored),
        read_costs=partial(_costs, blocks[0]),
        read_modes=partial(_modes, blocks[0]),
    )


def _blocks_in(regions: tuple[_Region, ...]) -> list[_Block]:
    return [block for region in regions for block in region.blocks]


@lru_cache(maxsize=4096)
def _expand(short: str) -> str:
    dialect, dot, name = short.partition(".")
    return "builtin.parameter" if short == "p" else _DIALECTS.get(dialect, dialect) + dot + name


def _declared_parameter(op: _Op, result: _Value) -> Variable:
    variable = _variable(_parameter(op.attributes).name, result.type)
    variable.persistable = _integers(op.flags)[:1] != [0]  # a file saved as not trainable has no flags
    return variable


def _is_stored_data(op: _Op) -> bool:
    return op.type == "1.data" and _plain_attributes(op.flags).get("persistable") == [True]


def _port(op: _Op) -> tuple[int, Variable]:
    attributes = {each.name: _plain(each.value) for each in _attributes(op.attributes) if each.name in ("name", "col")}
    name, column, results = attributes.get("name"), attributes.get("col", 0), _values(op.outputs)
    if not (isinstance(name, str) and isinstance(column, int) and results):
        raise DamagedError(f"the program is corrupt: a {_expand(op.type)} operator lacks its name, column or result")
    return column, _variable(name, results[0].type)


def _variable(name: str, declared: _Tagged | None) -> Variable:
    tag = declared.tag.rpartition(".")[2] if declared else "NULL"
    kind = _KINDS.get(tag) or ("unknown" if tag == "NULL" else tag.removeprefix("t_"))
    if declared is None or kind not in ("tensor", "selected_rows"):
        return Variable(name, kind=kind)
    tensor = _tensor_type(declared.data)
    return Variable(name, _DTYPES.get(tensor.element.tag), tensor.dims, kind, lod_level=len(tensor.lod))


def _plain_attributes(raw: Raw) -> dict[str, object]:
    return {attribute.name: _plain(attribute.value) for attribute in _attributes(raw)}


def _plain(value: _Tagged) -> Any:
    if value.special is not None:
        return float(value.special)
    if value.tag == "0.a_array":
        return [_plain(item) for item in _array(value.data)]
    return msgspec.json.decode(value.data)


@_json_errors_as_damage()
def _typed_blocks(blocks: list[_Block]) -> list[Block]:
    numbers = {id(block): number for number, block in enumerate(blocks)}
    return [_typed_block(block, numbers) for block in blocks]


@_json_errors_as_damage()
def _operands(ops: list[_Op], stored: dict[int, Variable]) -> set[str | None]:
    return {stored[value.id].name for op in ops for value in _values(op.inputs) if value.id in stored}


@_json_errors_as_damage()
def _costs(block: _Block, operators: Container[str]) -> list[Node]:
    types = {value.id: value.type for op in block.ops for value in _results(op)}

    def typed(value: _Value) -> list[Value]:
        return [_variable("", types.get(value.id))] if value.id else []

    return [
        Node(
            _expand(op.type),
            [(str(position), typed(value)) for position, value in enumerate(_values(op.inputs))],
            [variable for value in _results(op) for variable in typed(value)],
        )
        for op in block.ops
        if _expand(op.type) in operators
    ]


@_json_errors_as_damage()
def _modes(block: _Block, operators: Container[str]) -> list[Node]:
    calls = (op for op in block.ops if _expand(op.type) in operators)
    return [Node(_expand(op.type), list(_plain_attributes(op.attributes).items()), []) for op in calls]


def _results(op: _Op) -> list[_Value]:
    return [_value(op.outputs)] if op.type == "p" else _values(op.outputs)


def _typed_block(block: _Block, numbers: dict[int, int]) -> Block:
    variables = {f"%{value.id}": _variable(f"%{value.id}", value.type) for value in block.args}
    typed = Block(variables, [], list(variables))
    for op in block.ops:
        results = _results(op)
        parameter = _declared_parameter(op, results[0]) if op.type == "p" else None
        for value in results:
            variables[f"%{value.id}"] = variable = _variable(f"%{value.id}", value.type)
            variable.persistable = parameter.persistable if parameter else _is_stored_data(op)
        attributes = {"parameter_name": parameter.name} if parameter else _plain_attributes(op.attributes)
        bodies = [numbers[id(body)] for body in _blocks_in(op.regions)]
        typed.operations.append(
            Operation(_expand(op.type), _slots(_values(op.inputs)), _slots(results), dict(attributes), bodies)
        )
    return typed


def _slots(values: list[_Value]) -> dict[str, list[str]]:
    """Id 0 stands for an optional operand that was not given."""
    return {str(position): [f"%{value.id}"] if value.id else [] for position, value in enumerate(values)}
