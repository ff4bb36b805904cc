"""A TensorFlow checkpoint: `NAME.index`, a sorted table that places each tensor in `NAME.data-00000-of-00001`."""

from collections.abc import Iterator
from io import BytesIO
from typing import Any

from modelindex._native import Source, tensor_fingerprint
from modelindex.errors import DamagedError
from modelindex.formats.facts import claim_data, claim_if_present
from modelindex.formats.tensorflow.messages import DTYPES, SHAPE_MESSAGES, shape_of
from modelindex.formats.wire.protobuf import Schema
from modelindex.schema import Artifact, Tensor
from modelindex.storage.folder import Folder, ModelFile

_SCHEMA = Schema(
    Bundle={"shard_count": (1, "int32")},
    Variable={
        "dtype": (1, "int32"),
        "shape": (2, "Shape"),
        "shard": (3, "int32"),
        "offset": (4, "int64"),
        "size": (5, "int64"),
        "crc": (6, "fixed32"),
    },
    OldHeader={"listing": (1, "OldListing")},
    OldListing={"variables": (1, "OldVariable[]")},
    OldVariable={"name": (1, "string"), "shape": (2, "Shape"), "dtype": (3, "int32")},
    **SHAPE_MESSAGES,
)
_TABLE_MAGIC = 0xDB4775248B80FB57.to_bytes(8, "little")
_FOOTER_SIZE = 48
_SNAPPY = b"\x01"
_MOST_SNAPPY_RATIO = 32


def decode(file: ModelFile, artifact: Artifact) -> None:
    if file.name.endswith(".index"):
        artifact.format_version = "2"
        if file.folder is not None:
            claim_if_present(file.folder, file.name.removesuffix(".index") + ".meta")
        add_variables(artifact, file.source, file.name, file.folder)
        return
    # Version 1 is one table with the values in it. Its first entry has an empty key, and lists the variables.
    artifact.format_version = "1"
    _footer(file.source)
    head = BytesIO(file.source.read(2, 10))
    size = _varint(head)
    header = _SCHEMA.parse("OldHeader", file.source.read(2 + head.tell(), size), "its list of variables")
    artifact.tensors = [_tensor(variable.name, variable) for variable in header.listing.variables]


def add_variables(artifact: Artifact, index: Source, name: str, folder: Folder | None) -> None:
    """List the tensors of the index that is called `name`, and claim their data files."""
    try:
        entries = dict(_table(index))
    except DamagedError as error:
        raise DamagedError(f"its {name} is truncated or corrupt", kind=error.kind) from None
    shard_count = _SCHEMA.parse("Bundle", entries.pop(b"", b""), name).shard_count
    needed: dict[str, int] = {}
    for key, value in entries.items():
        stored = _SCHEMA.parse("Variable", value, name)
        row = _tensor(key.decode(errors="replace"), stored)
        if stored.size > 0:
            data = f"{name.removesuffix('.index')}.data-{stored.shard:05}-of-{shard_count:05}"
            needed[data] = max(needed.get(data, 0), stored.offset + stored.size)
            row.size_bytes, row.storage = stored.size, f"{data}@{stored.offset}"
            row.fingerprint = tensor_fingerprint(str(row.dtype), row.shape or [], [], 0, stored.size, stored.crc)
        # A key that starts with a zero is one slice of a variable that has its own entry.
        if not key.startswith((b"\0", b"_CHECKPOINTABLE_OBJECT_GRAPH")):
            artifact.tensors.append(row)
    if folder is not None:
        claim_data(folder, needed, "data file")


def _tensor(name: str, stored: Any) -> Tensor:
    return Tensor(name.removesuffix("/.ATTRIBUTES/VARIABLE_VALUE"), DTYPES.get(stored.dtype), shape_of(stored.shape))


def _footer(table: Source) -> bytes:
    footer = table.read(max(table.size - _FOOTER_SIZE, 0))
    if not footer.endswith(_TABLE_MAGIC):
        raise DamagedError("it is truncated: its table has no footer", kind="truncated")
    return footer


def _table(table: Source) -> Iterator[tuple[bytes, bytes]]:
    """LevelDB's sorted table: a footer leads to a block that lists the other blocks."""
    footer = BytesIO(_footer(table))
    _varint(footer), _varint(footer)
    for _, handle in _block(table, footer):
        yield from _block(table, BytesIO(handle))


def _block(table: Source, handle: BytesIO) -> Iterator[tuple[bytes, bytes]]:
    start, size = _varint(handle), _varint(handle)
    content = table.read(start, size)
    if table.read(start + size, 1) == _SNAPPY:
        content = _expand(content)
    end = len(content) - 4 - 4 * int.from_bytes(content[-4:], "little")
    entries, key = BytesIO(content), b""
    while entries.tell() < end:
        shared, fresh, value_size = _varint(entries), _varint(entries), _varint(entries)
        key = key[:shared] + entries.read(fresh)
        yield key, entries.read(value_size)


def _expand(block: bytes) -> bytes:
    import pyarrow  # slow to load, and few indexes are compressed

    size = min(_varint(BytesIO(block)), _MOST_SNAPPY_RATIO * len(block))
    try:
        content: bytes = pyarrow.decompress(block, size, "snappy", asbytes=True)
    except (OSError, ValueError):
        raise DamagedError("a block is no Snappy") from None
    return content


def _varint(stream: BytesIO) -> int:
    value = 0
    for shift in range(0, 63, 7):
        if not (byte := stream.read(1)):
            break
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    raise DamagedError("its table is corrupt: a number has no end")
