"""Protobuf messages from a small schema of our own, parsed by upb. No .proto file and no generated code."""

from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from modelindex._native import Source, skim_protobuf
from modelindex.errors import DamagedError, ErrorKind

_Field = descriptor_pb2.FieldDescriptorProto


class Schema:
    """Message types, each as `{"field": (number, "type")}`.

    A type is a protobuf scalar (`int64`, `string`) or another message, with `[]` appended if the field repeats. An
    enum is an `int32`. A `string` must be UTF-8, or the message is damaged. upb copies the fields that are left out,
    so a message that holds weights has to be taken apart before it is parsed.
    """

    def __init__(self, **messages: Mapping[str, tuple[int, str]]) -> None:
        file = descriptor_pb2.FileDescriptorProto(name="schema", syntax="proto3")
        for message_name, fields in messages.items():
            message = file.message_type.add(name=message_name)
            for name, (number, spelling) in fields.items():
                kind = spelling.removesuffix("[]")
                field = message.field.add(name=name, number=number)
                field.label = _Field.LABEL_OPTIONAL if kind == spelling else _Field.LABEL_REPEATED
                if kind in messages:
                    field.type, field.type_name = _Field.TYPE_MESSAGE, f".{kind}"
                else:
                    field.type = getattr(_Field, f"TYPE_{kind.upper()}")
        pool = descriptor_pool.DescriptorPool()
        pool.Add(file)
        self._classes = {name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in messages}

    def parse(self, message: str, data: bytes, what: str) -> Any:
        """Parse all of `data`. `what` names it in the DamagedError."""
        try:
            return self._classes[message].FromString(data)
        except DecodeError:
            raise DamagedError(
                f"{what} is truncated or corrupt: it does not parse as protobuf", kind=_kind_of_fault(data)
            ) from None

    def serialize(self, message: str, **fields: object) -> bytes:
        return self._classes[message](**fields).SerializeToString()


def _kind_of_fault(data: bytes) -> ErrorKind:
    """upb gives no cause, but stepping over the fields shows whether the last one runs past the end."""
    try:
        skim_protobuf(Source(data), [[]], 0)
    except DamagedError as error:
        return error.kind
    return "corrupt"
