"""A lite model as a flatbuffer: one list of values, in which containers and objects refer to others by index."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache, partial

from modelindex import schema
from modelindex._native import Source, item_size
from modelindex.errors import DamagedError, RefusedError
from modelindex.formats.analysis.facts import analyze_calls, analyze_weights, content_in
from modelindex.formats.executorch.container import read_layout
from modelindex.formats.graph import Graph
from modelindex.formats.torch import bytecode
from modelindex.formats.wire.flatbuffer import Table, pick, root_table
from modelindex.schema import Artifact, Operator, Section, Tensor, Waste
from modelindex.storage.folder import ModelFile
from modelindex.stubs import Array, Object

_INT, _BOOL, _TENSOR, _STRING, _LIST, _TUPLE, _DICT, _OBJECT, _FUNCTION = 1, 2, 5, 6, 7, 8, 9, 10, 16
_NUMBERS, _NUMBER_LISTS, _DEVICE = {_INT: "q", _BOOL: "?", 3: "d"}, {11: "q", 12: "d", 13: "?"}, 14
_OPCODES = """
    OP OPN LOAD MOVE STOREN STORE DROP DROPR LOADC JF JMP LOOP RET WAIT CALL GUARD TYPECHECK FAIL_GUARD PROFILE_OP
    TAIL_CALL INTERFACE_CALL GET_ATTR SET_ATTR LIST_UNPACK TUPLE_CONSTRUCT NAMED_TUPLE_CONSTRUCT LIST_CONSTRUCT
    DICT_CONSTRUCT CREATE_OBJECT ISINSTANCE TUPLE_SLICE TUPLE_INDEX RAISE_EXCEPTION DICT_INDEX UNCHECKED_CAST __IS__
    UN_INITIALIZED __ISNOT__ FORMAT DEVICE DTYPE DIM __NOT__ TO_LIST NUM_TO_TENSOR IS_CUDA FORK WARN
"""
_PLAIN_CLASS = 1
_CALL_OPCODES = (0, 1)
_CUSTOM_CLASSES = "__torch__.torch.classes."
_BUNDLED = "_bundled_inputs_deflated"
_MAX_DEPTH = 200
_MAX_PATHS = 2_000_000


class _Module:
    def __init__(self, root: Table) -> None:
        self.values = [(value.number(0, "B"), value) for value in root.tables(4)]
        self.storages = [storage.extent(0) for storage in root.tables(6)]
        self.classes = root.tables(7)
        self.paths = 0

    def value(self, index: int) -> tuple[int, Table]:
        """A value's kind, and the table whose slot 1 holds it."""
        return pick(self.values, index, "value")

    def class_of(self, instance: Table) -> Table:
        return pick(self.classes, instance.number(0, "I"), "class")

    def children(self, index: int) -> list[tuple[str | None, int]]:
        """Each part's name and index. The state of a class with `__setstate__` has no name."""
        kind, value = self.value(index)
        if kind in (_LIST, _TUPLE):
            return [(str(place), item) for place, item in enumerate(value.required_table(1).numbers(0, "I"))]
        if kind == _DICT:
            table = value.required_table(1)
            return list(zip(map(self._key, table.numbers(0, "I")), table.numbers(1, "I"), strict=False))
        if kind != _OBJECT:
            return []
        instance = value.required_table(1)
        declared = self.class_of(instance)
        if declared.number(1, "B") != _PLAIN_CLASS:
            return [(None, instance.number(1, "I"))]
        return list(zip(declared.strings(2), instance.numbers(2, "I"), strict=False))

    def tensors(self, index: int, path: tuple[str, ...], depth: int = 0) -> Iterator[Tensor]:
        """Every path from a value to a tensor."""
        kind, value = self._visit(index, depth)
        if kind == _TENSOR:
            yield self._tensor(".".join(path), value.required_table(1))
        for name, child in self.children(index):
            yield from self.tensors(child, path if name is None else (*path, name), depth + 1)

    def load(self, index: int, depth: int = 0) -> object:
        """A value as the pickles of a zipped model would give it."""
        kind, value = self._visit(index, depth)
        parts = {name: self.load(child, depth + 1) for name, child in self.children(index)}
        if kind == _TENSOR:
            row = self._tensor("", value.required_table(1))
            return Array("tensor", row.dtype, tuple(row.shape or ()), (), row.storage_offset or 0, row.storage)
        if kind == _OBJECT:
            return parts[None] if None in parts else Object(state=parts)
        if kind in _NUMBERS:
            return value.boxed_number(1, _NUMBERS[kind])
        if kind in _NUMBER_LISTS:
            return value.required_table(1).numbers(0, _NUMBER_LISTS[kind])
        if kind in (_STRING, _DEVICE):
            return value.required_table(1).string(0)
        return parts if kind in (_LIST, _TUPLE, _DICT) else None

    def functions(self) -> list[Table]:
        return [value.required_table(1) for kind, value in self.values if kind == _FUNCTION]

    def _visit(self, index: int, depth: int) -> tuple[int, Table]:
        self.paths += 1
        if depth > _MAX_DEPTH or self.paths > _MAX_PATHS:
            raise RefusedError(f"its values nest over {_MAX_DEPTH} deep, or number over {_MAX_PATHS:,}")
        return self.value(index)

    def _tensor(self, name: str, table: Table) -> Tensor:
        (dtype, shape), storage, offset = read_layout(table, 1, 3), table.number(0, "I"), table.number(2, "i")
        start, size = pick(self.storages, storage, "storage")
        last = offset + sum((count - 1) * stride for count, stride in zip(shape, table.numbers(4, "i"), strict=False))
        if 0 not in shape and (needed := (last + 1) * (item_size(dtype or "") or 0)) > size:
            raise DamagedError(f"the tensor {name} needs {needed:,} bytes, and its storage has {size:,}")
        return Tensor(name, dtype, shape, storage=f"@{start}", storage_offset=offset, storage_bytes=size, device="cpu")

    def _key(self, index: int) -> str:
        kind, value = self.value(index)
        if kind == _STRING:
            return value.required_table(1).string(0) or ""
        return str(value.boxed_number(1, "q")) if kind == _INT else "?"


def decode(file: ModelFile, artifact: Artifact) -> None:
    root = root_table(file.source)
    artifact.bytecode_version, artifact.format_version = root.number(0, "I"), str(root.number(10, "I"))
    module, state = _Module(root), root.number(3, "I")
    kind, value = module.value(state)
    if kind != _OBJECT:
        raise DamagedError("the flatbuffer holds no module")
    declared = module.class_of(value.required_table(1))
    root_class = declared.string(0) or ""
    _describe_root(module, dict(module.children(state)), root_class, artifact)
    compiled = _describe_functions(module, root_class, artifact)
    artifact.graphs = [schema.Graph(name, "method") for name in _methods_in_code(root, root_class) or compiled]
    _describe_classes(module, artifact)
    for extra in root.tables(1):
        extra.length(1)  # so that a cut in its content is found
        artifact.note("extra_file", extra.string(0) or "")
    artifact.tensors += module.tensors(state, ())
    for place, constant in enumerate(root.numbers(9, "I")):
        artifact.tensors += module.tensors(constant, ("CONSTANTS", f"c{place}"))
    _describe_waste(module, file, artifact)


def _describe_waste(module: _Module, file: ModelFile, artifact: Artifact) -> None:
    artifact.sections.append(Section("weights", sum(size for _, size in module.storages)))
    bundled = [tensor for tensor in artifact.tensors if str(tensor.name).startswith(_BUNDLED)]
    if size := sum({tensor.storage: tensor.storage_bytes or 0 for tensor in bundled}.values()):
        artifact.waste.append(Waste("bundled-inputs", None, _BUNDLED, size_bytes=size))
    methods = cache(lambda: bytecode.graphs_of(read_module(file.source), lambda operator: None))
    for row in artifact.graphs:
        calls = {operator.name: operator.count for operator in artifact.operators if operator.graph == row.name}
        read = partial(lambda name: next(graph.body for graph in methods() if graph.name == name), row.name)
        if calls and not row.name.endswith("state__"):
            analyze_calls(artifact, Graph(row.name, read=read, operators={None: calls}), is_final=True)

    content, names = content_in(file), {tensor.name for tensor in artifact.tensors}
    # A packed object keeps its weights to itself, so the bytecode does not show which are read.
    analyze_weights(artifact, lambda: names, lambda tensor: None if tensor in bundled else content(tensor))


def read_module(source: Source) -> bytecode.Module:
    root, opcodes = root_table(source), _OPCODES.split()
    module, state = _Module(root), root.number(3, "I")

    def function(table: Table) -> bytecode.Function:
        words, schema = table.numbers(1, "q"), table.table(6)
        return bytecode.Function(
            table.string(0) or "",
            [(pick(opcodes, word & 0xFF, "opcode"), word >> 32, word >> 16 & 0xFFFF) for word in words],
            list(map(_operator, table.tables(2))),
            list(map(module.load, table.numbers(3, "I"))),
            [argument.string(0) or "" for argument in schema.tables(0)] if schema else [],
        )

    root_class = module.class_of(module.value(state)[1].required_table(1)).string(0) or ""
    constants = list(map(module.load, root.numbers(9, "I")))
    return bytecode.Module(module.load(state), root_class, list(map(function, module.functions())), constants)


def _operator(entry: Table) -> tuple[str, int | None]:
    arguments = entry.number(2, "i", default=-1)
    return f"{entry.string(0)}.{entry.string(1) or ''}".removesuffix("."), arguments if arguments >= 0 else None


def _describe_root(module: _Module, attributes: dict[str | None, int], root_class: str, artifact: Artifact) -> None:
    artifact.note("root_class", root_class)
    kind, tag = module.value(attributes.get("mobile_optimized", 0))
    artifact.mobile_optimized = "mobile_optimized" in attributes and kind == _BOOL and bool(tag.boxed_number(1, "?"))
    if "training" not in attributes and None not in attributes:
        artifact.note("frozen", True)


def _describe_functions(module: _Module, root_class: str, artifact: Artifact) -> list[str]:
    """List every function's operators, and give the names of the root's methods."""
    methods = []
    for function in module.functions():
        qualified = function.string(0) or ""
        graph = qualified.removeprefix(f"{root_class}.")
        methods += [graph] if graph != qualified else []
        # An instruction is 8 bytes: the opcode first, and its operand in the upper half.
        calls = Counter(word >> 32 for word in function.numbers(1, "q") if word & 0xFF in _CALL_OPCODES)
        operators: dict[str, Operator] = {}
        for index, entry in enumerate(function.tables(2)):
            name, arguments = _operator(entry)
            operator = operators.setdefault(name, Operator(graph, name, 0))
            operator.count += calls.pop(index, 0)
            if arguments is not None:
                operator.arguments = max(arguments, operator.arguments or 0)
        if calls:
            raise DamagedError(f"{graph} calls operator {min(calls)}, which it does not list")
        artifact.operators += [operators[name] for name in sorted(operators)]
    return methods


def _methods_in_code(root: Table, root_class: str) -> list[str]:
    """The code also has methods that were not compiled, such as `__getstate__`. It may have been left out."""
    qualifier, _, name = root_class.rpartition(".")
    for source in root.tables(8):
        source.length(1)
        if source.string(0) == qualifier:
            body = re.search(rf"^class {re.escape(name)}\b.*\n((?: .*\n|\n)*)", source.string(1) or "", re.MULTILINE)
            return re.findall(r"^  def (\w+)\(", body[1], re.MULTILINE) if body else []
    return []


def _describe_classes(module: _Module, artifact: Artifact) -> None:
    names = {declared.string(0) or "" for declared in module.classes}
    custom = sorted(name.removeprefix(_CUSTOM_CLASSES) for name in names if name.startswith(_CUSTOM_CLASSES))
    for name in custom:
        artifact.note("custom_class", name)
    evidence = [*custom, *(operator.name for operator in artifact.operators)]
    if any(name.startswith(("xnnpack.", "prepacked::")) for name in evidence):
        artifact.note("prepacked", True)
