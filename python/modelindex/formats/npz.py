"""numpy's .npz: a zip of .npy files, each a Python literal that describes an array and then the array."""

import ast
import re
from math import prod

import msgspec

from modelindex._native import Source, Zip, tensor_fingerprint
from modelindex.errors import DamagedError, RefusedError
from modelindex.formats.facts import MAX_RANK, MAX_TENSORS, add_nested
from modelindex.schema import Artifact, Tensor
from modelindex.storage.folder import ModelFile

_MAGIC = b"\x93NUMPY"
_LONGEST_HEADER = 1 << 16
_KINDS = {"i": "int", "u": "uint", "f": "float", "c": "complex", "M": "datetime", "m": "timedelta"}
_KINDS |= {"S": "bytes", "U": "str", "V": "void"}
_SIMPLE = re.compile(r"[<>|=]?([a-zA-Z])(\d{1,9})(\[\w+\])?")


class _Header(msgspec.Struct):
    descr: str | list[object]
    fortran_order: bool
    shape: list[int]


def decode(file: ModelFile, artifact: Artifact) -> None:
    archive = Zip(file.source)
    members = archive.names()
    if len(members) > MAX_TENSORS:
        raise RefusedError(f"it names more than {MAX_TENSORS:,} tensors")
    for member in members:
        array = archive.open(member)
        try:
            artifact.tensors.append(_read_array(array, archive, member, artifact))
        except DamagedError as error:
            raise DamagedError(f"{member}: {error}", kind=error.kind) from None


def _read_array(array: Source, archive: Zip, member: str, artifact: Artifact) -> Tensor:
    header, data = _split(array)
    name, shape = member.removesuffix(".npy"), header.shape
    if "'|O'" in repr(header.descr):
        if add_nested(artifact, member, data, "array.pkl") is None:  # `allow_pickle=True` runs it
            raise DamagedError("its array of objects is no pickle")
        return Tensor(name, "object", shape, size_bytes=0)
    dtype = "void"
    if simple := _SIMPLE.fullmatch(str(header.descr)):
        item_size = int(simple[2]) * (4 if simple[1] == "U" else 1)
        dtype = "bool" if simple[1] == "b" else f"{_KINDS.get(simple[1], 'void')}{item_size * 8}"
        if prod(shape) * item_size > data.size:
            raise DamagedError(f"its shape {shape} does not fit its {data.size:,} bytes")
    fingerprint = tensor_fingerprint(dtype, shape, [], 0, archive.size(member), archive.crc32(member))
    storage = None if ">" in header.descr else f"{member}@{array.size - data.size}"
    return Tensor(name, dtype, shape, size_bytes=data.size, storage=storage, fingerprint=fingerprint)


def _split(array: Source) -> tuple[_Header, Source]:
    lead = array.read(0, 12)
    start = 10 if lead[6] == 1 else 12
    size = int.from_bytes(lead[8:start], "little")
    if not lead.startswith(_MAGIC):
        raise DamagedError("it does not start like an .npy file")
    if size > _LONGEST_HEADER:
        raise RefusedError(f"an array's header has more than {_LONGEST_HEADER:,} bytes")
    # Python 2 wrote `(3L, 4L)`.
    text = re.sub(r"(?<=\d)L\b", "", array.read(start, size).decode("latin-1"))
    try:
        header = msgspec.convert(ast.literal_eval(text), _Header)
    except (SyntaxError, TypeError, ValueError):
        raise DamagedError("its header is corrupt") from None
    if len(header.shape) > MAX_RANK or not all(0 <= size < 2**63 for size in header.shape):
        raise DamagedError("no array can have its shape")
    return header, array.slice(start + size)
