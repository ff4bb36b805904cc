"""The methods of a lite model as graphs. Its bytecode is for a stack machine, which is run here on stand-ins."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

from modelindex._native import Pickles, Source
from modelindex.errors import DamagedError, RefusedError
from modelindex.formats.graph import Body, Graph, Node, Value, subgraph, values_in
from modelindex.stubs import Array, Object

_MAX_ITEMS, _MAX_RESULTS = 5_000_000, 10_000
# The operator that an instruction stands for, and the number of its arguments.
_BUILT_IN = {
    "TUPLE_INDEX": ("prim::TupleIndex", 2),
    "TUPLE_SLICE": ("prim::TupleSlice", 1),
    "DICT_INDEX": ("aten::__getitem__", 2),
    "ISINSTANCE": ("prim::isinstance", 1),
    "CREATE_OBJECT": ("prim::CreateObject", 0),
    "SET_ATTR": ("prim::SetAttr", 2),
    "__IS__": ("aten::__is__", 2),
    "__ISNOT__": ("aten::__isnot__", 2),
    "__NOT__": ("aten::__not__", 1),
    "DEVICE": ("prim::device", 1),
    "DTYPE": ("prim::dtype", 1),
    "DIM": ("aten::dim", 1),
    "TO_LIST": ("prim::tolist", 3),
    "NUM_TO_TENSOR": ("prim::NumToTensor", 1),
    "IS_CUDA": ("prim::is_cuda", 1),
    "RAISE_EXCEPTION": ("prim::RaiseException", None),
    "WARN": ("aten::warn", None),
}
_NO_RESULT = {
    *(f"prim::{name}" for name in ("RaiseException", "SetAttr", "Print")),
    *(f"aten::{name}" for name in ("warn", "extend", "insert", "remove", "reverse", "clear", "update", "Delete")),
    *(f"aten::{name}" for name in ("manual_seed", "set_grad_enabled", "_assert_async", "_assert_scalar")),
}
_FILL_A_LIST = ("aten::append", "aten::extend", "aten::insert", "aten::_set_item")


class Function(NamedTuple):
    name: str
    instructions: Sequence[tuple[str, int, int]]
    operators: Sequence[tuple[str, int | None]]
    """Each with the number of arguments that it is given, which bytecode before version 6 lacks."""
    constants: Sequence[object]
    parameters: Sequence[str]
    """With `self`. Bytecode before version 4 has none."""


class Module(NamedTuple):
    """A lite model, the same from a zip or a flatbuffer. Its values are the stand-ins of `modelindex.stubs`."""

    root: object
    root_class: str
    functions: list[Function]
    constants: Sequence[object]
    """Those of its TorchScript code, after which the tables name the tensors."""


def read_zip(source: Source) -> Module:
    pickles = Pickles(source)
    members = {name.partition("/")[2]: name for name in pickles.members()}
    root, bytecode, constants = (
        pickles.load(members[name]) if name in members else () for name in ("data.pkl", "bytecode.pkl", "constants.pkl")
    )
    try:
        functions = [_function(*entry) for entry in _items(bytecode) if isinstance(entry, tuple)]
    except (TypeError, ValueError, LookupError):
        raise DamagedError("a function of the bytecode is corrupt") from None
    return Module(root, str(getattr(root, "callable", "")), functions, _items(constants))


def graphs_of(module: Module, arity: Callable[[str], int | None]) -> list[Graph]:
    """`arity` gives the number of arguments in an operator's schema, for old bytecode."""
    constants, prefix = _Constants(module), f"{module.root_class}."
    try:
        return [
            _Machine(function, constants, arity).graph(function.name.removeprefix(prefix))
            for function in module.functions
            if function.name.startswith(prefix) and not function.name.endswith("state__")
        ]
    except (TypeError, ValueError, LookupError):
        raise DamagedError(
            "the bytecode is corrupt, or is old and calls an unknown operator; the graph `modules` does not need it"
        ) from None


def _function(name: str, tables: Any, schema: Any = ()) -> Function:
    tables = dict(tables)
    operators = [
        (f"{operator}.{overload}".removesuffix("."), given[0] if given and given[0] >= 0 else None)
        for operator, overload, *given in tables["operators"]
    ]
    parameters = [str(dict(argument)["name"]) for argument in dict(schema).get("arguments", ())]
    return Function(str(name), tables["instructions"], operators, tables["constants"], parameters)


def _items(value: object) -> Sequence[Any]:
    return value if isinstance(value, tuple | list) else ()


class _Instance(NamedTuple):
    """An object, with its attributes in the order of their slots."""

    path: str
    attributes: list[tuple[object, object]]


class _Constants:
    """Turns what the file stores into arguments."""

    def __init__(self, module: Module) -> None:
        self._by_storage: dict[object, Value] = {}
        self._items = count()
        self._with_setstate = {function.name.removesuffix(".__setstate__") for function in module.functions}
        self.root = self.argument(module.root, "")
        self._attributes, self._by_storage = list(self._by_storage.values()), {}  # a zip numbers their storages apart
        for place, constant in enumerate(module.constants):
            self.argument(constant, f"CONSTANTS.c{place}")

    @property
    def weights(self) -> list[Value]:
        """One named `constant N` is a copy that only the bytecode refers to, and has no row in `tensors`."""
        return [*self._attributes, *self._by_storage.values()]

    def argument(self, value: object, path: str) -> object:
        """A list is copied. An object that saves its own state, such as packed weights, is that state."""
        if next(self._items) > _MAX_ITEMS:
            raise RefusedError(f"its bytecode passes over {_MAX_ITEMS:,} values")
        if isinstance(value, Array):
            key = value.storage, value.offset, value.dtype, value.shape
            return self._by_storage.setdefault(key, Value(path, value.dtype, value.shape, stored=path))
        if isinstance(value, Object):
            if not isinstance(value.state, dict) or str(value.callable) in self._with_setstate:
                return self.argument(value.state, path)
            items = value.state.items()
            return _Instance(path, [(key, self.argument(item, f"{path}.{key}".lstrip("."))) for key, item in items])
        if isinstance(value, dict | list | tuple) and not isinstance(value, _Instance):
            pairs = value.items() if isinstance(value, dict) else enumerate(value)
            return [self.argument(item, f"{path}.{key}".lstrip(".")) for key, item in pairs]
        return value


class _Machine:
    def __init__(self, function: Function, constants: _Constants, arity: Callable[[str], int | None]) -> None:
        self._function, self._constants, self._arity = function, constants, arity
        self._registers: dict[int, object] = {}
        self._ids = count(1)

    def graph(self, name: str) -> Graph:
        code = self._function.instructions
        taken = code[0][2] if code[0][0] == "STOREN" else 1
        names = self._function.parameters[1:] or [f"input.{place}" for place in range(taken - 1)]
        inputs, stack = [Value(name) for name in names], list[Any]()
        stack += [self._constants.root, *inputs]
        nodes = self._run(0, len(code), stack)
        graph = subgraph(name, inputs, list(values_in(stack)), Body(nodes, self._constants.weights))
        graph.kind = "method"
        return graph

    def _run(self, start: int, stop: int, stack: list[Any]) -> list[Node]:
        nodes: list[Node] = []
        at = start
        while at < stop:
            opcode, x, n = self._function.instructions[at]
            if opcode in ("JF", "LOOP"):
                node, at = (self._branch if opcode == "JF" else self._loop)(at, stop, stack)
                nodes.append(node)
                stack += node.outputs
                continue
            at += 1
            following = self._function.instructions[at] if at < stop else ("", 0, 0)
            nodes += self._step(opcode, x, n, stack, following)
        return nodes

    def _step(self, opcode: str, x: int, n: int, stack: list[Any], following: tuple[str, int, int]) -> Iterator[Node]:
        match opcode:
            case "LOAD" | "MOVE":
                stack.append(self._registers[x])
            case "LOADC":
                stack.append(self._constants.argument(self._function.constants[x], f"constant {x}"))
            case "STORE" | "STOREN":
                self._registers.update(enumerate(_pop(stack, n if opcode == "STOREN" else 1), start=x))
            case "DROP":
                stack.pop()
            case "DROPR" | "UNCHECKED_CAST" | "RET":
                pass
            case "UN_INITIALIZED":
                stack.append(None)
            case "GET_ATTR" if isinstance(stack[-1], _Instance):
                stack.append(stack.pop().attributes[x][1])
            case "GET_ATTR":  # the slots of an object that saved its own state are unknown, so it stands for each
                pass
            case "TUPLE_CONSTRUCT" | "LIST_CONSTRUCT" | "NAMED_TUPLE_CONSTRUCT" | "DICT_CONSTRUCT":
                items = _pop(stack, x if opcode == "TUPLE_CONSTRUCT" else n)
                stack.append(self._constants.argument(items, ""))
            case "LIST_UNPACK":
                yield self._call("prim::ListUnpack", 1, x, stack)
            case "FORMAT":
                yield self._call("aten::format", x, 1, stack)
            case "INTERFACE_CALL":
                yield self._call(f"prim::CallMethod {self._function.constants[x]}", n, 1, stack)
            case _:
                operator, taken = self._function.operators[x] if opcode in ("OP", "OPN") else _BUILT_IN[opcode]
                # The file does not count results. Several are always stored at once, and one may stay on the stack.
                results = following[2] if following[0] == "STOREN" else 1
                results = 0 if operator.partition(".")[0] in _NO_RESULT else results
                if opcode == "OPN":
                    taken = n
                elif taken is None:  # a statement leaves the stack empty
                    is_statement = not results or following[0] == "STORE"
                    taken = len(stack) if is_statement else self._arity(operator)
                yield self._call(operator, taken, results, stack)

    def _call(self, operator: str, taken: Any, results: int, stack: list[Any]) -> Node:
        popped, name = _pop(stack, taken), operator.partition(".")[0]
        arguments = [
            f"self.{each.path}" if isinstance(each, _Instance) else self._constants.argument(each, "")
            for each in popped
        ]
        outputs = self._values(results)
        if popped and name in _FILL_A_LIST and isinstance(popped[0], list):
            outputs = self._values(1)
            popped[0][:] = outputs
        elif popped and results == 1 and name[-1] == "_" != name[-2] and isinstance(popped[0], Value):
            outputs = popped[:1]  # in place
        stack += outputs[:results]
        return Node(operator, [("", argument) for argument in arguments], outputs)

    def _branch(self, at: int, stop: int, stack: list[Any]) -> tuple[Node, int]:
        """`JF` jumps to the second branch, and a `JMP` at the end of the first jumps over it."""
        middle = _within(at, at + self._function.instructions[at][1], stop)
        end = _within(middle - 1, middle - 1 + self._function.instructions[middle - 1][1], stop)
        condition = stack.pop()
        (first, results), (second, _) = self._body("then", at + 1, middle - 1, []), self._body("else", middle, end, [])
        return Node("prim::If", [("", condition), ("then", first), ("else", second)], self._values(results)), end

    def _loop(self, at: int, stop: int, stack: list[Any]) -> tuple[Node, int]:
        """The stack holds a counter, its limit, a condition and the carried values. The body ends in a `JMP` back."""
        _, length, taken = self._function.instructions[at]
        arguments, end = _pop(stack, taken + 1)[1:], _within(at, at + length, stop)
        body, _ = self._body("body", at + 1, end - 1, self._values(taken - 1))
        return Node("prim::Loop", [*(("", each) for each in arguments), ("body", body)], self._values(taken - 2)), end

    def _body(self, name: str, start: int, stop: int, inputs: list[Value]) -> tuple[Graph, int]:
        stack: list[Any] = list(inputs)
        nodes = self._run(start, stop, stack)
        return subgraph(name, inputs, list(values_in(stack)), Body(nodes)), len(stack)

    def _values(self, number: int) -> list[Value]:
        if number > _MAX_RESULTS:
            raise RefusedError(f"an operator of its bytecode has {number:,} results")
        return [Value(id=f"%{next(self._ids)}") for _ in range(number)]


def _pop(stack: list[Any], number: int) -> list[Any]:
    if not 0 <= number <= len(stack):
        raise ValueError("the stack is too short")
    return [stack.pop() for _ in range(number)][::-1]


def _within(start: int, target: int, stop: int) -> int:
    if not start < target <= stop:
        raise ValueError("a jump leaves its block")
    return target
