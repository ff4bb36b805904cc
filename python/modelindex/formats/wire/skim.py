"""Protobufs that hold weights: only the fields that a schema names are read from the file."""

from collections.abc import Mapping
from typing import Any

from modelindex._native import Source, skim_protobuf
from modelindex.errors import DamagedError
from modelindex.formats.wire.protobuf import Schema

_KEEP, _SIZE, _SHORT = -1, -2, -3
_OFFSET_FIELDS = 10_000


class SkimmingSchema(Schema):
    """A schema with two more kinds of type.

    `size` is the number of bytes in a field that is stepped over, and `NAME_at` is then their offset, or 0 if they are
    not in one piece. A type that ends in `?` is read only if the field has at most 64 bytes.
    """

    def __init__(self, **messages: Mapping[str, tuple[int, str]]) -> None:
        super().__init__(
            **{
                message: {
                    name: (at, "uint64" if kind == "size" else kind.rstrip("?")) for name, (at, kind) in fields.items()
                }
                | {
                    f"{name}_at": (_OFFSET_FIELDS + at, "uint64")
                    for name, (at, kind) in fields.items()
                    if kind == "size"
                }
                for message, fields in messages.items()
            }
        )
        self._codes = {"size": _SIZE} | {message: index for index, message in enumerate(messages)}
        self._rules = [
            [
                (at, self._codes.get(kind.removesuffix("[]"), _SHORT if kind.endswith("?") else _KEEP))
                for at, kind in fields.values()
            ]
            for fields in messages.values()
        ]

    def skim(self, message: str, source: Source, what: str) -> Any:
        """Parse a message that fills the source. `what` names it in the DamagedError."""
        try:
            data = skim_protobuf(source, self._rules, self._codes[message])
        except DamagedError as error:
            raise DamagedError(f"{what} is {error}", kind=error.kind) from None
        return self.parse(message, data, what)
