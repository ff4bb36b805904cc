"""The wire format, as protobuf's own parsers read it."""

import resource
import subprocess
import sys
from struct import pack

import pytest
from modelindex._native import Source
from modelindex.errors import DamagedError, RefusedError
from modelindex.formats.wire.protobuf import Schema, varint

SCHEMA = Schema(
    Outer={
        "small": (1, "int32"),
        "numbers": (2, "int64[]"),
        "floats": (3, "float[]"),
        "name": (4, "string"),
        "single": (5, "Inner"),
        "optional": (6, "Inner|None"),
        "later": (7, "Inner[]()"),
        "bulk": (8, "Span"),
        "short": (9, "bytes?"),
        "nested": (10, "Outer[]"),
    },
    Inner={"name": (1, "string"), "numbers": (2, "int64[]")},
)


def number(field, value):
    return varint(field << 3) + varint(value % 2**64)


def block(field, data):
    return varint(field << 3 | 2) + varint(len(data)) + data


def read(*parts):
    return SCHEMA.skim("Outer", Source(b"".join(parts)), "it")


def test_absent_fields_have_their_defaults():
    found = read(number(99, 1), block(1, b"of another wire type"))
    assert (found.small, found.numbers, found.name, found.optional, found.later()) == (0, (), "", None, ())
    assert (found.single.name, found.bulk.size) == ("", 0)


def test_lists_may_be_packed_or_not_and_lie_among_other_fields():
    found = read(number(2, -1), number(1, 5), block(2, varint(300) + varint(4)), number(1, -2), number(2, 7))
    assert (found.numbers, found.small) == ((-1, 300, 4, 7), -2)
    assert read(block(3, pack("<2f", 0.5, 2)), b"\x1d" + pack("<f", 3)).floats == (0.5, 2, 3)


def test_the_parts_of_a_single_message_are_merged():
    found = read(block(5, block(1, b"a") + number(2, 1)), block(4, b"a"), block(5, number(2, 2)))
    assert (found.single.name, found.single.numbers, found.name) == ("a", (1, 2), "a")


def test_a_lazy_list_is_built_by_a_call():
    assert [inner.name for inner in read(block(7, block(1, b"a")), block(7, b"")).later()] == ["a", ""]


def test_bulk_is_stepped_over():
    found = read(block(8, bytes(range(100))), block(9, bytes(65)))
    assert (found.bulk.size, found.bulk.offset, found.bulk.head, found.short) == (100, 2, bytes(range(16)), b"")
    pieces = read(*[b"\x45" + pack("<f", 1)] * 3).bulk
    assert (pieces.size, pieces.offset) == (12, 0)


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (block(4, b"\xff"), "corrupt"),
        (block(7, block(1, b"\xff")), "corrupt"),
        (block(2, b"\x80"), "corrupt"),
        (block(3, bytes(5)), "corrupt"),
        (number(0, 1), "corrupt"),
        (number(2**29, 1), "corrupt"),
        (b"\x08" + b"\x80" * 10 + b"\x01", "corrupt"),
        (block(5, block(1, b"name")[:-1]) + number(1, 1), "corrupt"),
        (block(4, b"name")[:-1], "truncated"),
    ],
)
def test_a_malformed_message_is_damaged(data, kind):
    with pytest.raises(DamagedError) as raised:
        SCHEMA.parse("Outer", data, "it")
    assert raised.value.kind == kind


def test_deep_nesting_is_refused():
    data = b""
    for _ in range(100):
        data = block(10, data)
    with pytest.raises(RefusedError, match="nested"):
        read(data)


def test_more_messages_than_memory_holds_are_refused(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(number(1, 8) + block(7, block(1, block(1, b"a")) * 4_000_000) + block(8, number(2, 17)))
    code = "import sys, modelindex; print(modelindex.inspect(sys.argv[1]).error_kind)"

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (400 << 20, 400 << 20))

    found = subprocess.run([sys.executable, "-c", code, path], preexec_fn=limit, capture_output=True, check=True)
    assert found.stdout.strip() == b"out-of-memory"
