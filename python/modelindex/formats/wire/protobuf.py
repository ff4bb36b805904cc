"""Protobuf messages from a small schema of our own. Only the fields that it names are read from the file."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from msgspec import defstruct

from modelindex._native import Protobuf, Source
from modelindex.errors import DamagedError, ErrorKind

_ZEROS = dict.fromkeys(("int32", "int64", "uint64", "fixed32"), 0)
_DEFAULTS = {**_ZEROS, "bool": False, "float": 0.0, "double": 0.0, "string": "", "bytes": b""}
_SPAN = {"size": (1, "uint64"), "offset": (2, "uint64"), "head": (3, "bytes")}


class _Field(NamedTuple):
    number: int
    kind: str
    message: int
    default: object
    is_repeated: bool
    is_short: bool
    is_lazy: bool


class Schema:
    """Message types, each as `{"field": (number, "type")}`.

    A type is a protobuf scalar (`int64`, `string`) or another message. An enum is an `int32`. A `string` must be UTF-8,
    or the message is damaged. A `Span` is stepped over: it has a `size` in bytes and, if it is in one piece, an
    `offset` and its first bytes as `head`. A type may end in these:

    - `[]`: it repeats, and is a tuple.
    - `?`: it is read only if it has at most 64 bytes.
    - `|None`: an absent message is None, rather than empty.
    - `()`: the field is a function that builds its value.
    """

    def __init__(self, **messages: Mapping[str, tuple[int, str]]) -> None:
        messages["Span"] = _SPAN
        self._indexes = {name: index for index, name in enumerate(messages)}
        classes = {name: defstruct(name, fields, gc=False) for name, fields in messages.items()}

        def field(number: int, spelling: str) -> _Field:
            kind = re.split(r"\W", spelling)[0]
            is_repeated, is_lazy = "[]" in spelling, "()" in spelling
            absent = () if is_repeated else None if "|None" in spelling else empty(kind)
            default = (lambda: absent) if is_lazy else absent
            return _Field(number, kind, self._indexes.get(kind, 0), default, is_repeated, "?" in spelling, is_lazy)

        @cache
        def fields(name: str) -> list[_Field]:
            return [field(*declared) for declared in messages[name].values()]

        def empty(kind: str) -> object:
            return classes[kind](*(it.default for it in fields(kind))) if kind in classes else _DEFAULTS[kind]

        self._reader = Protobuf([(classes[name], fields(name)) for name in messages])

    def skim(self, message: str, source: Source, what: str) -> Any:
        """Read a message that fills the source. `what` names it in the DamagedError."""
        try:
            return self._reader.read(source, self._indexes[message])
        except DamagedError as error:
            raise DamagedError(f"{what} is {error}", kind=error.kind) from None

    def parse(self, message: str, data: bytes, what: str) -> Any:
        """The same for one that is in memory."""
        try:
            return self._reader.read(Source(data), self._indexes[message])
        except DamagedError:
            raise DamagedError(
                f"{what} is truncated or corrupt: it does not parse as protobuf", kind=_kind_of_fault(data)
            ) from None


def _kind_of_fault(data: bytes) -> ErrorKind:
    """It is truncated only if one of its outermost fields runs past the end."""
    try:
        Protobuf([(tuple, [])]).read(Source(data), 0)
    except DamagedError as error:
        return error.kind
    return "corrupt"


def varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)
