"""A .pte: its methods, their instructions and delegates, and where its weights lie."""

from dataclasses import dataclass
from functools import cached_property
from struct import Struct
from typing import NamedTuple

from modelindex._native import Source
from modelindex.errors import DamagedError
from modelindex.formats.executorch import xnnpack
from modelindex.formats.executorch.container import (
    Extent,
    Layout,
    identifier,
    read_layout,
    read_segments,
    require_size,
)
from modelindex.formats.wire.flatbuffer import Table, pick, root_table

IDENTIFIER = "ET12"
BUNDLE_IDENTIFIER = "BP08"
_HEADER = Struct("<8x4s4xQQ")
_KERNEL_CALL, _DELEGATE_CALL = 1, 2
_CONTROL = {3: "move", 4: "jump_false", 5: "free"}
_TENSOR, _STRING = 5, 6
_TENSOR_LISTS = (10, 11)
_SCALARS = {2: "q", 3: "?", 4: "d"}


@dataclass(eq=False)
class Backend:
    """One delegated part of a method."""

    name: str
    data: Extent
    file: Source

    @cached_property
    def blob(self) -> xnnpack.Blob | None:
        """None where the backend's data is opaque."""
        return xnnpack.read_blob(self.file, self.data) if self.name == xnnpack.BACKEND else None


class Instruction(NamedTuple):
    kind: str
    """`kernel`, `delegate`, `move`, `jump_false` or `free`."""
    kernel: str | None = None
    backend: Backend | None = None


class StoredTensor(NamedTuple):
    name: str | None
    layout: Layout
    data: Extent | None
    """None if it is external: `name` is then its key in a .ptd."""

    @property
    def key(self) -> str | None:
        """As `Value.stored` spells it."""
        return self.name or (self.data and self.data.storage)


class Method:
    def __init__(self, plan: Table, backends: list[Backend]) -> None:
        self.plan = plan
        self.name = plan.string(0) or ""
        self.backends = backends
        if container := plan.table(1):  # unused, but a file with no segments may end in these
            container.length(0), container.length(1)
        kernels = [f"{item.string(0)}.{item.string(1) or ''}".removesuffix(".") for item in plan.tables(6)]
        calls = {
            _KERNEL_CALL: [Instruction("kernel", kernel=kernel) for kernel in kernels],
            _DELEGATE_CALL: [Instruction("delegate", backend=backend) for backend in backends],
        }
        steps = [step for chain in plan.tables(5) for step in chain.unions(2)]
        self.operands = [table for _, table in steps]
        self.instructions = [
            pick(calls[tag], table.number(0, "i"), "kernel or delegate") if tag in calls else _control(tag)
            for tag, table in steps
        ]

    @property
    def inputs(self) -> list[Table | None]:
        """The Tensor table of each input, or None where it is no tensor."""
        return [table if tag == _TENSOR else None for tag, table in self._values_at(3)]

    @property
    def constant_results(self) -> list[object] | None:
        """What a method such as `get_max_seq_len` returns; a tensor or list is None. None if the method computes."""
        if self.instructions or self.plan.length(3):
            return None
        return self._constants_at(4)

    @property
    def constant_inputs(self) -> list[object]:
        """The value that export has fixed for each input; None for a tensor."""
        return self._constants_at(3)

    def _constants_at(self, slot: int) -> list[object]:
        return [
            table.number(0, _SCALARS[tag]) if tag in _SCALARS else table.string(0) if tag == _STRING else None
            for tag, table in self._values_at(slot)
        ]

    @property
    def planned_bytes(self) -> int:
        """The working memory that the runtime must provide. Buffer 0 is reserved."""
        return sum(self.plan.numbers(8, "q")[1:])

    @property
    def tensors(self) -> dict[int, Table]:
        """By their indexes among the values."""
        values = enumerate(self.plan.tables(2))
        return {index: value.required_table(1) for index, value in values if value.number(0, "B") == _TENSOR}

    @property
    def passed(self) -> set[int]:
        """The values that an instruction is given, or that are results, by themselves or in a list of tensors."""
        found = set(self.plan.numbers(4, "i"))
        found.update(*(items.numbers(0, "i") for tag in _TENSOR_LISTS for _, items in self.plan.unions(2, only=tag)))
        for step, table in zip(self.instructions, self.operands, strict=True):
            if step.kind != "free":
                found.update([table.number(0, "i")] if step.kind in _CONTROL.values() else table.numbers(1, "i"))
        return found

    def _values_at(self, slot: int) -> list[tuple[int, Table]]:
        values = [self.plan.item(2, index) for index in self.plan.numbers(slot, "i")]
        return [(value.number(0, "B"), value.required_table(1)) for value in values]


class Program:
    """DamagedError if any part that it lists lies outside the file."""

    def __init__(self, source: Source) -> None:
        if identifier(source) != IDENTIFIER:
            raise DamagedError(f"the program's identifier is {identifier(source)!r}, not {IDENTIFIER}")
        self.source = source
        magic, size, base = _HEADER.unpack(source.read(0, _HEADER.size))
        if magic != b"eh00":
            size, base = source.size, 0
        require_size(source, size, "the program")
        self.flatbuffer_size = size
        root = root_table(source.slice(0, size))
        self.segments = read_segments(source, root.tables(4), base)
        self.named_data = {item.string(0) or "": self._segment(item.number(1, "I")) for item in root.tables(7)}
        self._inline_data = [Extent(*item.extent(0)) for item in root.tables(3)]
        self._buffers = [Extent(*item.extent(0)) for item in root.tables(2)]
        self._constants = self._subsegments(root.table(5))
        self._mutable = [self._subsegments(item) for item in root.tables(6)]
        self.methods = [Method(plan, [self._backend(item) for item in plan.tables(7)]) for plan in root.tables(1)]
        if not self.methods:
            raise DamagedError("the program has no methods")

    @property
    def has_constant_segment(self) -> bool:
        """Without one, constants lie in the flatbuffer's own deprecated buffers."""
        return bool(self._constants)

    @property
    def inline_bytes(self) -> int:
        """Of the weights and blobs that lie inside the flatbuffer."""
        return sum(extent.size for extent in (*self._inline_data, *self._buffers))

    @property
    def backends(self) -> list[Backend]:
        return [backend for method in self.methods for backend in method.backends]

    @cached_property
    def stored(self) -> dict[Method, dict[int, StoredTensor]]:
        """Constants and the initial values of mutable tensors, by their indexes among a method's values."""
        return {
            method: {index: found for index, tensor in method.tensors.items() if (found := self._stored(tensor))}
            for method in self.methods
        }

    def stored_tensors(self) -> list[StoredTensor]:
        return [tensor for tensors in self.stored.values() for tensor in tensors.values()]

    def _stored(self, tensor: Table) -> StoredTensor | None:
        index, extra = tensor.number(5, "I"), tensor.table(9)
        if extra and extra.number(2, "b"):
            return StoredTensor(extra.string(1), tensor_layout(tensor), None)
        if not index:
            return None
        layout, places = tensor_layout(tensor), self._constants or self._buffers
        if tensor.has(6) and self._mutable:
            places = pick(self._mutable, extra.number(0, "Q") if extra else 0, "mutable segment")
        data = layout.within(pick(places, index, "constant"), f"constant {index}")
        return StoredTensor(extra.string(1) if extra else None, layout, data)

    def place_of(self, constant: str | Extent) -> Extent | None:
        """Of a constant of an XNNPACK blob. None if it is external."""
        return self.named_data.get(constant) if isinstance(constant, str) else constant

    def _segment(self, index: int) -> Extent:
        return pick(self.segments, index, "segment")

    def _subsegments(self, table: Table | None) -> list[Extent]:
        """From each offset to the segment's end."""
        offsets = table.numbers(1, "Q") if table else []
        if table is None or len(offsets) < 2:  # index 0 is reserved, and needs no segment
            return [Extent(0, 0)] * len(offsets)
        start, size = self._segment(table.number(0, "I"))
        return [Extent(start + offset, size - offset) for offset in offsets]

    def _backend(self, table: Table) -> Backend:
        reference = table.required_table(1)
        places = self.segments if reference.number(0, "b") else self._inline_data
        return Backend(table.string(0) or "", pick(places, reference.number(1, "I"), "delegate blob"), self.source)


def tensor_layout(tensor: Table) -> Layout:
    """A dynamic size is stored as its upper bound."""
    return read_layout(tensor, 0, 2)


def is_dynamic(tensor: Table) -> bool:
    return bool(tensor.number(8, "b"))


def bundled_program(bundle: Table) -> Source:
    program = bundle.blob(2)
    if program is None:
        raise DamagedError("the bundle holds no program")
    return program


def _control(tag: int) -> Instruction:
    if tag not in _CONTROL:
        raise DamagedError(f"an instruction is of the unknown kind {tag}")
    return Instruction(_CONTROL[tag])
