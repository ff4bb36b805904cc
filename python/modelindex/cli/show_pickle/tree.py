"""A pickle's values as an indented tree, or as JSON.

A large value that is shared is written once and then referred to by its number, so the output grows with the pickle
and not with the paths through it.
"""

import math
from collections.abc import Iterable, Iterator, Sized
from dataclasses import dataclass, field
from itertools import chain, repeat

from modelindex._native import item_size
from modelindex.stubs import Array, Global, Object, Payload, PersistentId
from modelindex.text import plural, printable, size

_INDENT = "  "
_WIDTH = 100
_LONGEST_TEXT = 200
_LONGEST_REPEATED = 80
_NUMBERS = {"bool", "int8", "uint8", *(f"{kind}{bits}" for kind in ("int", "uint", "float") for bits in (16, 32, 64))}
_TEXTS = (str, bytes)
_CONTAINERS = (list, tuple, dict, set, frozenset, Object, PersistentId)

Children = Iterable[tuple[object, object]]


@dataclass(frozen=True)
class _Field:
    """Stands for a key where a child has none, or has a name."""

    name: str = ""


_UNNAMED = _Field()


class Cut:
    """A container below the depth that is shown, whose contents were never converted."""

    def __init__(self, kind: object, count: int) -> None:
        opening, closing = _brackets(kind)
        self.json = {"$cut": f"{opening}...{closing}"}
        self.text = f"{opening}... {plural(count, 'item')}{closing}" if isinstance(kind, Sized) else self.json["$cut"]


def _children(value: object) -> Children:
    match value:
        case dict():
            return value.items()
        case set() | frozenset():
            return [(_UNNAMED, item) for item in sorted(value, key=_atom)]
        case list() | tuple():
            return zip(repeat(_UNNAMED), value)
        case PersistentId():
            return [(_UNNAMED, value.value)]
        case Object():
            named = {"callable": None if isinstance(value.callable, Global) else value.callable}
            named |= {"kwargs": value.kwargs or None, "items": value.items or None, "entries": value.entries or None}
            fields = [
                (_Field(name), part) for name, part in (named | {"state": value.state}).items() if part is not None
            ]
            return [*((_UNNAMED, argument) for argument in value.args), *fields]
    return []


def _is_empty(value: object) -> bool:
    return not (value if isinstance(value, Sized) else _children(value))


def _atom(value: object) -> str:
    match value:
        case Cut():
            return value.text
        case Array():
            return _array(value)
        case Payload():
            return f"<{size(value.data.size)} not read>"
        case str() | bytes() if len(value) > _LONGEST_TEXT:
            return f"{value[:_LONGEST_TEXT]!r}... ({len(value):,} long)"
        case int() if value.bit_length() > 4 * _LONGEST_TEXT:
            return f"<an integer of {value.bit_length():,} bits>"
        case Global():
            return printable(str(value))
    return "..." if isinstance(value, _CONTAINERS) else repr(value)


def _array(array: Array) -> str:
    is_number = array.kind == "ndarray" and not array.shape and array.dtype in _NUMBERS
    if is_number and array.data is not None and array.data.size == item_size(str(array.dtype)):
        return f"numpy.{array.dtype}({array.numpy().item()!r})"
    place = {"offset": array.offset, "storage": array.storage, "device": array.device}
    details = "".join(f", {name}={value!r}" for name, value in place.items() if value)
    return f"{array.kind}({printable(str(array.dtype))}, {list(array.shape)}{details})"


@dataclass
class _Walk:
    """Numbers the values that are reached more than once."""

    root: object
    depth: int | None
    shared: set[int] = field(default_factory=set)
    numbers: dict[int, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Level by level, and no deeper than is shown."""
        values, level = [self.root], 0
        seen = set()
        while values:
            below: list[object] = []
            is_last = self.is_cut(level)
            for value in values:
                if isinstance(value, _CONTAINERS) or (isinstance(value, _TEXTS) and len(value) > _LONGEST_TEXT):
                    if id(value) in seen:
                        self.shared.add(id(value))
                    elif not is_last:
                        below += value if isinstance(value, list) else chain.from_iterable(_children(value))
                    seen.add(id(value))
            values, level = below, level + 1

    def label(self, value: object) -> tuple[int | None, bool]:
        """A shared value's number, and whether it has been written already."""
        if id(value) not in self.shared:
            return None, False
        written = id(value) in self.numbers
        return self.numbers.setdefault(id(value), len(self.numbers) + 1), written

    def is_cut(self, level: int) -> bool:
        return self.depth is not None and level >= self.depth


class _Tree(_Walk):
    def lines(self, value: object, level: int, before: str, after: str) -> Iterator[str]:
        start = _INDENT * level + before
        room = _LONGEST_REPEATED if id(value) in self.shared else max(_WIDTH - len(start), 40)
        flat = self.flat(value, level, room)
        if flat is not None or not isinstance(value, _CONTAINERS):
            yield f"{start}{flat or _atom(value)}{after}"
            return
        number, written = self.label(value)
        if written:
            yield f"{start}*{number}{after}"
            return
        opening, closing = _brackets(value)
        yield f"{start}{f'&{number} ' if number else ''}{opening}"
        indent = _INDENT * (level + 1)
        for key, child in _children(value):
            if isinstance(child, _CONTAINERS):
                yield from self.lines(child, level + 1, self.prefix(key), ",")
            else:
                yield f"{indent}{self.prefix(key)}{_atom(child)},"
        yield f"{_INDENT * level}{closing}{after}"

    def flat(self, value: object, level: int, room: int) -> str | None:
        """The value on one line, if it fits."""
        if not isinstance(value, _CONTAINERS):
            return text if len(text := _atom(value)) <= room or type(value) is Cut else None
        opening, closing = _brackets(value)
        count = len(value) if isinstance(value, Sized) else len(value.args) if isinstance(value, Object) else 1
        if self.is_cut(level) and not _is_empty(value):
            return Cut(value, count).text
        room -= len(opening) + len(closing)
        if room < 3 * count:
            return None
        parts = []
        for key, child in _children(value):
            prefix = self.prefix(key)
            part = self.flat(child, level + 1, room - len(prefix))
            if part is None:
                return None
            parts.append(prefix + part)
            room -= len(parts[-1]) + 2
        return opening + ", ".join(parts) + ("," if isinstance(value, tuple) and count == 1 else "") + closing

    def prefix(self, key: object) -> str:
        if isinstance(key, _Field):
            return key.name and f"{key.name}="
        if isinstance(key, Object):  # it may hold the dict that it is a key of
            return "...".join(_brackets(key)) + ": "
        return f"{self.flat(key, -_WIDTH, _WIDTH) or _atom(key)}: "


def _brackets(value: object) -> tuple[str, str]:
    match value:
        case dict():
            return "{", "}"
        case list():
            return "[", "]"
        case tuple():
            return "(", ")"
        case Object(callable=Global() as name):
            return f"{printable(str(name))}(", ")"
        case Object():
            return "object(", ")"
        case PersistentId():
            return "persistent_id(", ")"
    return f"{type(value).__name__}({{", "})"


def tree(value: object, depth: int | None = None) -> Iterator[str]:
    return _Tree(value, depth).lines(value, 0, "", "")


class _Json(_Walk):
    def convert(self, value: object, level: int) -> object:
        if type(value) is Cut:
            return value.json
        if value is None or type(value) is bool or (type(value) is str and len(value) <= _LONGEST_TEXT):
            return value
        if isinstance(value, _CONTAINERS) and self.is_cut(level) and not _is_empty(value):
            return Cut(value, 0).json
        is_small = isinstance(value, tuple) and len(value) <= 8 and all(type(item) in (int, bool) for item in value)
        number, written = (None, False) if is_small else self.label(value)
        if written:
            return {"$ref": number}
        converted = self.plain(value, level + 1)
        return converted if number is None else {"$id": number, "$value": converted}

    def plain(self, value: object, level: int) -> object:
        match value:
            case dict() if all(type(key) is str and len(key) <= _LONGEST_TEXT and key[:1] != "$" for key in value):
                return {key: self.convert(item, level) for key, item in value.items()}
            case dict():
                return {"$dict": [[self.convert(part, level) for part in entry] for entry in value.items()]}
            case list() | tuple() | set() | frozenset():
                items = [self.convert(item, level) for _, item in _children(value)]
                return items if isinstance(value, list | tuple) else {"$set": items}
            case Object():
                parts = {key.name: part for key, part in _children(value) if isinstance(key, _Field) and key.name}
                head = {"$object": str(value.callable) if isinstance(value.callable, Global) else None}
                arguments = {"args": [self.convert(item, level) for item in value.args]} if value.args else {}
                return head | arguments | {name: self.convert(part, level) for name, part in parts.items()}
            case PersistentId():
                return {"$persistent_id": self.convert(value.value, level)}
            case Global():
                return {"$global": str(value)}
            case Array():
                names = ("dtype", "shape", "strides", "offset", "storage", "device")
                return {f"${value.kind}": {name: getattr(value, name) for name in names}}
            case Payload():
                return {"$unread_bytes": value.data.size}
            case bytes():
                return {"$base64": value}
            case float() if not math.isfinite(value):
                return {"$float": repr(value)}
            case int() if value.bit_length() > 63:
                return {"$int": hex(value)}
        return value


def json_value(value: object, depth: int | None = None) -> object:
    return _Json(value, depth).convert(value, 0)
