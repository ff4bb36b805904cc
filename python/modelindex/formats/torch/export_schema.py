"""The graph JSON, with only the wanted fields. What a crawl seldom needs stays `Raw` until it is asked for.

ExecuTorch forked torch's schema. One set of structs reads both, in every version since October 2023.
"""

from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct

from modelindex._native import Source
from modelindex.errors import DamagedError, RefusedError

T = TypeVar("T")
CALL_DELEGATE = "higher_order.executorch_call_delegate"
_HIGHER_ORDER = "higher_order"
_MAX_JSON_BYTES = 512 << 20
_BLOCK_BYTES = 16 << 10
_NULL, _EMPTY_LIST = Raw(b"null"), Raw(b"[]")

_DTYPE_NAMES = "uint8 int8 int16 int32 int64 float16 float32 float64 complex32 complex64 complex128 bool bfloat16"
_DTYPES = {
    **dict(enumerate(_DTYPE_NAMES.split(), start=1)),
    # The forks went on in ranges that do not meet: ExecuTorch from 14, torch from 28.
    14: "uint16",
    15: "float8_e5m2",
    16: "float8_e4m3fn",
    28: "uint16",
    29: "float8_e4m3fn",
    30: "float8_e5m2",
    31: "float8_e4m3fnuz",
    32: "float8_e5m2fnuz",
    33: "float8_e8m0fnu",
    34: "uint32",
    35: "uint64",
}


def dtype_name(code: int) -> str | None:
    return _DTYPES.get(code)


class Expression(Struct, gc=False):
    expr_str: str


class Size(Struct, gc=False):
    as_int: int | None = None
    as_expr: Expression | None = None

    @property
    def number(self) -> int:
        """-1 if it is symbolic."""
        return -1 if self.as_int is None else self.as_int


class Device(Struct, gc=False):
    type: str = "cpu"
    index: int | None = None

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"


class ValueMeta(Struct, gc=False):
    dtype: int = 0
    sizes: list[Size] = []
    meta: "ValueMeta | None" = None
    """The 2023 form wraps all the rest in this."""


class TensorMeta(ValueMeta, gc=False):
    strides: list[Size] = []
    storage_offset: Size | int = 0
    device: Device = msgspec.field(default_factory=Device)

    @property
    def shape(self) -> list[int]:
        return [size.number for size in self.sizes]


class NodeMetadata(Struct, gc=False):
    debug_handle: str | None = None
    stack_trace: Raw = _NULL
    nn_module_stack: Raw = _NULL


class Node(Struct, gc=False):
    target: str
    metadata: NodeMetadata
    name: str | None = None
    inputs: Raw = _EMPTY_LIST
    outputs: Raw = _EMPTY_LIST

    @property
    def operator(self) -> str:
        return self.target.removeprefix("executorch.exir.dialects.edge.ops.").removeprefix("torch.ops.")

    @property
    def debug_handle(self) -> int | None:
        handle = self.metadata.debug_handle
        return int(handle) if handle and handle.isdecimal() and len(handle) < 20 else None

    @property
    def stack_trace(self) -> str | None:
        return None if self.metadata.stack_trace == _NULL else parse(self.metadata.stack_trace, str)

    @property
    def module(self) -> str | None:
        """The stack is `key,path,class` for each module, joined by semicolons."""
        stack = "" if self.metadata.nn_module_stack == _NULL else parse(self.metadata.nn_module_stack, str)
        innermost = stack.rpartition(";")[2].split(",")
        return innermost[1] if len(innermost) > 2 else None

    def subgraphs(self) -> "list[NamedGraph]":
        """The branches or body of a control-flow operator."""
        if _HIGHER_ORDER not in self.target:
            return []
        return [item.arg.as_graph for item in parse(self.inputs, list[_Input]) if item.arg.as_graph]

    def lowered(self) -> "LoweredModule | None":
        """What a delegate runs, in a graph that was recorded after delegation."""
        if not self.target.endswith(CALL_DELEGATE):
            return None
        texts = (item.arg.as_string for item in parse(self.inputs, list[_Input]))
        return next((parse(text.encode(), LoweredModule) for text in texts if text), None)


class Graph(Struct, gc=False):
    nodes: list[Node]
    tensor_values: dict[str, Raw] = {}
    inputs: Raw = _EMPTY_LIST
    outputs: Raw = _EMPTY_LIST

    def tensor(self, name: str | None) -> ValueMeta | None:
        if name is None or name not in self.tensor_values:
            return None
        found = parse(self.tensor_values[name], ValueMeta)
        return found.meta or found

    def walk(self) -> list[Node]:
        """The nodes, those of control flow too. Lowered modules are not opened."""
        found = []
        for node in self.nodes:
            found.append(node)
            if _HIGHER_ORDER in node.target:
                found += (inner for nested in node.subgraphs() for inner in nested.graph.walk())
        return found


class NamedGraph(Struct, gc=False):
    name: str
    graph: Graph


class Named(Struct, gc=False):
    name: str | None = None
    as_name: str | None = None


class Argument(Struct, gc=False):
    name: str | None = None
    as_tensor: Named | None = None
    as_sym_int: Named | None = None
    as_sym_float: Named | None = None
    as_sym_bool: Named | None = None

    @property
    def value_name(self) -> str | None:
        named = self.as_tensor or self.as_sym_int or self.as_sym_float or self.as_sym_bool
        return (named.name or named.as_name) if named else self.name


class _Nesting(Struct, gc=False):
    as_graph: NamedGraph | None = None
    as_string: str | None = None


class _Input(Struct, gc=False):
    arg: _Nesting


class Binding(Struct, gc=False):
    """Ties a value of the graph to a user's argument, a result or a stored tensor."""

    arg: Argument | None = None
    name: str | None = None
    parameter_name: str | None = None
    buffer_name: str | None = None
    tensor_constant_name: str | None = None

    @property
    def value_name(self) -> str | None:
        return self.arg.value_name if self.arg else self.name


class Spec(Struct, gc=False):
    user_input: Binding | None = None
    constant_input: Binding | None = None
    parameter: Binding | None = None
    buffer: Binding | None = None
    tensor_constant: Binding | None = None
    user_output: Binding | None = None
    loss_output: Binding | None = None


class Signature(Struct, gc=False):
    input_specs: list[Spec] = []
    output_specs: list[Spec] = []

    @property
    def inputs(self) -> list[str | None]:
        return [bound.value_name for spec in self.input_specs if (bound := spec.user_input or spec.constant_input)]

    @property
    def outputs(self) -> list[str | None]:
        return [bound.value_name for spec in self.output_specs if (bound := spec.user_output or spec.loss_output)]

    @property
    def stored(self) -> dict[str, str]:
        """The names in the state dict or the constants, by the graph's values that hold them."""
        return {
            value: name
            for spec in self.input_specs
            if (bound := spec.parameter or spec.buffer or spec.tensor_constant)
            and (value := bound.value_name)
            and (name := bound.parameter_name or bound.buffer_name or bound.tensor_constant_name)
        }


class GraphModule(Struct, gc=False):
    graph: Graph
    signature: Signature


class Version(Struct, gc=False):
    major: int
    minor: int


class Document(Struct, gc=False):
    graph_module: GraphModule
    schema_version: Version | int
    opset_version: dict[str, int] = {}
    range_constraints: dict[str, dict[str, Any]] = {}
    verifiers: list[str] = []
    torch_version: str | None = None

    @property
    def graph(self) -> Graph:
        return self.graph_module.graph

    @property
    def version(self) -> str:
        version = self.schema_version
        return str(version) if isinstance(version, int) else f"{version.major}.{version.minor}"


class LoweredModule(Struct, gc=False):
    backend_id: str
    original_module: Document


def read_json(source: Source, kind: type[T], name: str) -> T:
    """A zip member's JSON. `name` is for messages."""
    return parse(_without_blobs(source, name), kind, name)


@cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind)


def parse(text: bytes | Raw, kind: type[T], name: str = "a graph") -> T:
    try:
        try:
            found: T = _decoder(kind).decode(text)  # type: ignore[arg-type]
            return found
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:
            import json

            # Older exporters write a bare Infinity or NaN. Newer ones put it in quotes, and so does this.
            return msgspec.json.decode(msgspec.json.encode(json.loads(bytes(text), parse_constant=str)), type=kind)
    except (ValueError, msgspec.DecodeError) as error:
        raise DamagedError(f"the JSON of {name} is corrupt: {error}") from None
    except RecursionError:
        raise RefusedError(f"the JSON of {name} is nested too deeply") from None


def _without_blobs(source: Source, name: str) -> bytes:
    """A lowered module holds its weights as base64. Those strings are cut short, so that memory follows the graph."""
    if source.size <= 64 * _BLOCK_BYTES:
        return source.read()
    kept: list[bytes] = []
    in_blob = False
    for start in range(0, source.size, _BLOCK_BYTES):
        block = source.read(start, min(_BLOCK_BYTES, source.size - start))
        was_in_blob, in_blob = in_blob, not any(mark in block for mark in b'", \\') and block.isascii()
        if not (was_in_blob and in_blob):
            kept.append(block)
        if len(kept) * _BLOCK_BYTES > _MAX_JSON_BYTES:
            raise RefusedError(f"the JSON of {name} is over {_MAX_JSON_BYTES >> 20} MiB")
    return b"".join(kept)
