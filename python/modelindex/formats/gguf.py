"""GGUF: typed keys, a table of tensors, and then their data. Shapes keep the file's order, the reverse of numpy's."""

from math import prod
from struct import calcsize, unpack_from
from typing import Any

from modelindex._native import Source, skim_strings
from modelindex.errors import DamagedError, RefusedError
from modelindex.formats.facts import LONGEST_NOTE, MAX_RANK, MAX_TENSORS, add_property
from modelindex.formats.shards import check_numbering
from modelindex.schema import Artifact, Tensor
from modelindex.storage.folder import ModelFile

_NEWEST_VERSION = 3
_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_WINDOW = 32 << 10
_LONGEST_NAME = 65535
_MAX_KEYS = 100_000
_REMOVED_TYPES = {
    4: ("q4_2", 16, 10),
    5: ("q4_3", 16, 12),
    31: ("q4_0_4_4", 32, 18),
    32: ("q4_0_4_8", 32, 18),
    33: ("q4_0_8_8", 32, 18),
    36: ("iq4_nl_4_4", 32, 18),
    37: ("iq4_nl_4_8", 32, 18),
    38: ("iq4_nl_8_8", 32, 18),
}
TYPES = {
    0: ("float32", 1, 4),
    1: ("float16", 1, 2),
    2: ("q4_0", 32, 18),
    3: ("q4_1", 32, 20),
    6: ("q5_0", 32, 22),
    7: ("q5_1", 32, 24),
    8: ("q8_0", 32, 34),
    9: ("q8_1", 32, 40),
    10: ("q2_k", 256, 84),
    11: ("q3_k", 256, 110),
    12: ("q4_k", 256, 144),
    13: ("q5_k", 256, 176),
    14: ("q6_k", 256, 210),
    15: ("q8_k", 256, 292),
    16: ("iq2_xxs", 256, 66),
    17: ("iq2_xs", 256, 74),
    18: ("iq3_xxs", 256, 98),
    19: ("iq1_s", 256, 50),
    20: ("iq4_nl", 32, 18),
    21: ("iq3_s", 256, 110),
    22: ("iq2_s", 256, 82),
    23: ("iq4_xs", 256, 136),
    24: ("int8", 1, 1),
    25: ("int16", 1, 2),
    26: ("int32", 1, 4),
    27: ("int64", 1, 8),
    28: ("float64", 1, 8),
    29: ("iq1_m", 256, 56),
    30: ("bfloat16", 1, 2),
    34: ("tq1_0", 256, 54),
    35: ("tq2_0", 256, 66),
    39: ("mxfp4", 32, 17),
    40: ("nvfp4", 64, 36),
    41: ("q1_0", 128, 18),
} | _REMOVED_TYPES
"""Each type's name, and the elements and bytes of one block."""


def decode(file: ModelFile, artifact: Artifact) -> None:
    header = _Header(file.source)
    artifact.format_version = str(header.version)
    if not 1 <= header.version <= _NEWEST_VERSION:
        raise RefusedError(
            f"it is GGUF version {header.version}, and the newest that is read is {_NEWEST_VERSION}", kind="unsupported"
        )
    if header.big_endian:
        artifact.note("byte_order", "big")
    tensor_count, key_count = header.count(), header.count()
    if tensor_count > MAX_TENSORS or key_count > _MAX_KEYS:
        raise RefusedError(f"it names more than {MAX_TENSORS:,} tensors or {_MAX_KEYS:,} keys")

    alignment = 32
    for _ in range(key_count):
        key, kind = header.name(), header.number("I")
        if kind == _ARRAY:
            add_property(artifact, f"{key}.length", header.skip_array())
        elif (value := header.scalar(kind)) is not None:
            add_property(artifact, key if "." in key else f"gguf.{key}", f"{value:g}" if kind == 6 else value)
            alignment = value if key == "general.alignment" else alignment
    if not isinstance(alignment, int) or alignment <= 0:
        raise DamagedError("its general.alignment is not a positive number")

    needed, offsets = 0, []
    for _ in range(tensor_count):
        tensor, offset = _read_tensor(header)
        artifact.tensors.append(tensor)
        offsets.append(offset)
        needed = max(needed, offset + (tensor.size_bytes or 0))
    if header.version == 1:
        artifact.note("outdated", "it is GGUF version 1, which llama.cpp no longer loads")
    dtypes = {tensor.dtype for tensor in artifact.tensors}
    if removed := [dtype for dtype, _, _ in _REMOVED_TYPES.values() if dtype in dtypes]:
        artifact.note("outdated", f"it has tensors of type {' and '.join(removed)}, which llama.cpp has removed")
    present = file.source.size - header.position - -header.position % alignment
    if needed and needed > present:
        raise DamagedError(
            f"cut short: its tensors need {needed:,} bytes, and it has {max(present, 0):,}", kind="truncated"
        )
    starts = (file.source.size - present + offset for offset in offsets)
    file.extents = list(zip(starts, artifact.tensors, strict=True))
    check_numbering(file, artifact)


def _read_tensor(header: "_Header") -> tuple[Tensor, int]:
    name, rank = header.name(), header.number("I")
    shape = list(header.numbers(f"{min(rank, MAX_RANK)}{header.size_code}"))
    if rank > MAX_RANK or max([prod(shape), *shape]) >= 2**56:
        raise DamagedError(f"tensor {name}: no tensor can have its shape")
    kind, offset = header.numbers("IQ")
    if kind not in TYPES:
        return Tensor(name, f"ggml_type_{kind}", shape), offset
    dtype, block_elements, block_bytes = TYPES[kind]
    if shape and shape[0] % block_elements:
        raise DamagedError(f"tensor {name}: its rows of {shape[0]} are not whole blocks of {dtype}")
    return Tensor(name, dtype, shape, size_bytes=prod(shape) // block_elements * block_bytes), offset


class Cursor:
    """Reads forward through a window, since nothing says where a header ends."""

    def __init__(self, source: Source, order: str = "<") -> None:
        self.source, self._order, self._window, self._window_start = source, order, b"", 0
        self.position = 0

    def numbers(self, codes: str) -> tuple[Any, ...]:
        codes = self._order + codes
        size = calcsize(codes)
        start = self.skip(size)
        if self.position > self._window_start + len(self._window):
            self._window = self.source.read(start, min(size + _WINDOW, self.source.size - start))
            self._window_start = start
        return unpack_from(codes, self._window, start - self._window_start)

    def number(self, code: str) -> Any:
        return self.numbers(code)[0]

    def skip(self, size: int) -> int:
        self.position += size
        if self.position > self.source.size:
            raise self._cut_short()
        return self.position - size

    def _cut_short(self) -> DamagedError:
        return DamagedError(
            f"its header is cut short or garbled: it runs past the file's {self.source.size:,} bytes", kind="truncated"
        )


class _Header(Cursor):
    def __init__(self, source: Source) -> None:
        self.big_endian = source.read(4, 2) == b"\0\0"
        super().__init__(source, ">" if self.big_endian else "<")
        self.version: int = self.numbers("4sI")[1]
        self.size_code = "I" if self.version == 1 else "Q"

    def count(self) -> int:
        """A length, or a number of items. Each takes at least a byte of the file."""
        count: int = self.number(self.size_code)
        if count > self.source.size - self.position:
            raise self._cut_short()
        return count

    def name(self) -> str:
        name = self._string(_LONGEST_NAME)
        if name is None:
            raise DamagedError(f"its header is garbled: a name has more than {_LONGEST_NAME:,} bytes")
        return name

    def scalar(self, kind: int) -> Any:
        """None for a long string."""
        return self._string(LONGEST_NOTE) if kind == _STRING else self.number(self._code(kind))

    def skip_array(self) -> int:
        kind, count = self.number("I"), self.count()
        if kind == _ARRAY:
            for _ in range(count):
                self.skip_array()
        elif kind == _STRING:
            rest = self.source.slice(self.position)
            self.skip(skim_strings(rest, count, calcsize(self._order + self.size_code), self.big_endian))
        else:
            self.skip(count * calcsize(self._order + self._code(kind)))
        return count

    def _string(self, longest: int) -> str | None:
        size = self.count()
        if size > longest:
            self.skip(size)
            return None
        return str(self.number(f"{size}s"), errors="replace")

    def _code(self, kind: int) -> str:
        if kind not in _NUMBERS:
            raise DamagedError(f"its header is garbled: an unknown type of value before byte {self.position:,}")
        return _NUMBERS[kind]
