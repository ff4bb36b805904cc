"""A Paddle program in Paddle's own terms, the same whichever way it was encoded."""

from collections import Counter
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field
from functools import cached_property

from msgspec import Struct

from modelindex._native import Source
from modelindex.formats.graph import Node, Value

_QUANTIZER_MARKS = ("quantize_weight_bits", "enable_int8")


class Variable(Value):
    """A value as the program declares it. PIR's intermediate values are named `%id`."""

    shape: list[int] | None = None
    lod_level: int = 0
    persistable: bool = False


class Operation(Struct):
    """A call. Inputs and outputs map a slot to variable names; PIR's slots are positions: "0", "1" and so on."""

    type: str
    inputs: dict[str, list[str]]
    outputs: dict[str, list[str]]
    attributes: dict[str, object]
    blocks: list[int] = []
    """The blocks that it runs, as indexes of `Program.blocks`."""


class Block(Struct):
    """The main block, or the body of a branch or loop. A body also sees the variables of the blocks around it."""

    variables: dict[str, Variable]
    operations: list[Operation]
    arguments: list[str] = []


@dataclass(kw_only=True)
class Program:
    """What a crawl needs is decoded at once, and `blocks` on first use."""

    format_version: str
    producer_version: str | None = None
    feeds: list[Variable]
    fetches: list[Variable]
    parameters: dict[str, Variable]
    """The persistable variables that are stored."""
    operator_counts: Counter[str]
    """Over all blocks."""
    branch_operators: list[str] = field(default_factory=list)
    """Of a protobuf program: those that only its branches and loops call."""
    block_count: int
    op_versions: dict[str, int] = field(default_factory=dict)
    """Of the operators in use."""
    optimizer_state: set[str] = field(default_factory=set)
    lite_targets: list[str] = field(default_factory=list)
    read_blocks: Callable[[], list[Block]] = field(repr=False)
    read_operands: Callable[[], set[str | None]] | None = field(default=None, repr=False)
    """The names of the variables that any operator reads."""
    read_costs: Callable[[Container[str]], Iterable[Node]] | None = field(default=None, repr=False)
    """The main block's calls of these operators, with their values alone."""
    read_modes: Callable[[Container[str]], Iterable[Node]] | None = field(default=None, repr=False)
    """The same with their attributes alone, of which flags and floats are sure to stay."""

    @cached_property
    def blocks(self) -> list[Block]:
        """The main block comes first."""
        return self.read_blocks()

    @cached_property
    def is_quantized(self) -> bool:
        """By an operator, or by a mark that a quantizer left on one."""
        return any("quantize" in name for name in self.operator_counts) or any(
            op.attributes.get(mark) for block in self.blocks for op in block.operations for mark in _QUANTIZER_MARKS
        )


Parser = Callable[[Source], Program]
