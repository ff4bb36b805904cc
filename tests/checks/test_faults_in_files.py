"""Failed downloads, misnamed files and bad weights, each beside its near misses."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import struct
import tarfile
import zipfile

import modelindex
import numpy as np
import pyarrow as pa
import pytest
from checking import FIXTURES, copy, edited_zip, found, write

pytestmark = pytest.mark.usefixtures("in_tmp_path")
FAULTS = FIXTURES / "faults"
SOUND = (FAULTS / "sound.safetensors").read_bytes()
CHECKPOINT = (FAULTS / "no_crc.pt").read_bytes()
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"
CODECS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress}
CODECS["zst"] = lambda content: pa.compress(content, "zstd", asbytes=True)


def rows(folder, columns):
    modelindex.crawl(folder)
    return modelindex.connect().execute(f"SELECT {columns} FROM artifacts ORDER BY path").fetchall()


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        *((name, POINTER, "lfs-pointer") for name in ("a.pb", "a.tar.zst", "a.bpte", "a.msgpack", "a.onnx.gz")),
        ("pytorch_model.bin", "Entry not found", "placeholder"),
        ("model-2.bin", "Zugriff verweigert", "placeholder"),
        ("a.pth", "404: Not Found", "placeholder"),
        ("a.ckpt", '{"detail": "gone"}', "placeholder"),
        ("weights.bin", '{"error": "Invalid username or password."}', "placeholder"),
        ("a.tar.gz", '<?xml version="1.0"?>\n<Error><Code>AccessDenied</Code></Error>', "placeholder"),
        ("a.zip", "\ufeff<!DOCTYPE html><title>Virus scan warning</title>", "placeholder"),
        ("a.h5", "/annex/objects/SHA256E-s9--00.h5\n", "placeholder"),
        ("model.bin", "", "placeholder"),
        ("model.pkl", "", "placeholder"),
        ("cache.pkl", "", None),
        ("photo.png", POINTER, None),
        ("hook.pth", "import errors; errors.install()\n", None),
        ("page.pt", '<html xmlns:tal="http://xml.zope.org/namespaces/tal"></html>', None),
        ("notes.txt", "Entry not found", None),
    ],
)
def test_a_failed_download(tmp_path, name, content, kind):
    write(tmp_path / "in" / name, content)
    assert rows("in", "error_kind, format") == ([(kind, None)] if kind else [])


def test_an_empty_bin_beside_a_graph_is_no_model(tmp_path):
    write(tmp_path / "in/model.bin", "")
    graph = write(tmp_path / "in/model.param", "7767517\n")
    assert rows("in", "status") == []
    graph.unlink()
    assert rows("in", "status") == [("damaged",)]


@pytest.mark.parametrize(
    ("name", "content", "severity", "advice"),
    [
        *((f"a.{end}", CHECKPOINT, "error", "torch.load") for end in ("ptl", "pte", "ONNX", "safetensors", "keras")),
        ("a.torchscript", CHECKPOINT, "error", "torch.load"),
        ("a.pth", pickle.dumps({"a": 1}), "warning", "pickle.load"),
        ("a.ckpt", SOUND, "warning", "to .safetensors"),
        ("pytorch_model.bin", SOUND, "error", "safe_open"),
        ("a.safetensors", gzip.compress(SOUND), "error", "unpack"),
        *((name, CHECKPOINT, None, "") for name in ("a.pt", "a.pkl", "a.pth.tar", "a.bin", "best")),
        ("a.safetensors.gz", gzip.compress(SOUND), None, ""),
        ("a.pt", (FIXTURES / "torch/lite.ptl").read_bytes(), None, ""),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_format(tmp_path, name, content, severity, advice):
    findings = modelindex.check(write(tmp_path / name, content), rules="wrong-format").findings
    assert [(it.severity, advice in it.fix) for it in findings] == ([(severity, True)] if severity else [])


def test_bad_weights(tmp_path):
    copy("faults", tmp_path / "in")
    zipfile.ZipFile(FAULTS / "zero3.pt").extractall(tmp_path / "in")
    without_reading = {
        ("adapter_model.bin", "error", "absent"),
        ("adapter_model.safetensors", "error", "absent"),
        ("data.pkl", "error", "absent"),
        ("skip_data.pt", "error", "absent"),
        ("zero3.pt", "error", "placeholders"),
        ("meta.pt", "warning", "placeholders"),
    }
    assert set(found("bad-weights", "in")) == without_reading
    assert set(found("bad-weights", "in", checksum=True)) - without_reading == {
        *((name, "error", "non-finite") for name in ("nan.pt", "nan.safetensors")),
        *((name, "warning", "non-finite") for name in ("nan_legacy.pt", "nan_arrays.pt", "subclasses.pt")),
    }


def test_values_that_cannot_be_located_are_noted(tmp_path):
    path = write(tmp_path / "model.pkl", pickle.dumps({"fc.weight": np.ones((2, 2))}, 2))
    assert found("bad-weights", path) == []
    assert found("bad-weights", path, checksum=True) == [("model.pkl", "note", "uncounted")]


@pytest.mark.parametrize("path", sorted(FAULTS.glob("nan*")), ids=lambda path: path.name)
def test_counts_are_those_of_torch(path):
    answers = json.loads((FAULTS / "answers.json").read_text())
    counts = {it.name: [it.nan_count, it.inf_count] for it in modelindex.inspect(path, checksum=True).tensors}
    assert counts
    assert counts == {name: answers[name] for name in counts}
    assert {it.nan_count for it in modelindex.inspect(path).tensors} == {None}


@pytest.mark.parametrize(
    ("zeros", "severities"), [(100, []), (8 * 1024, []), (9000, ["warning"]), (65536, ["warning"]), (80000, ["error"])]
)
def test_a_tail_of_zeros(tmp_path, zeros, severities):
    matrix = {"dtype": "F32", "shape": [64, 256]}
    header = json.dumps({f"{n}.weight": matrix | {"data_offsets": [n << 16, n + 1 << 16]} for n in (0, 1)}).encode()
    path = write(tmp_path / "a.safetensors", struct.pack("<Q", len(header)) + header)
    write(path, path.read_bytes() + b"?" * (2 * 65536 - zeros) + bytes(zeros))
    assert sum(it.zero_tail_bytes for it in modelindex.inspect(path, checksum=True).tensors) == zeros
    assert [severity for _, severity, _ in found("bad-weights", path, checksum=True)] == severities


@pytest.mark.parametrize(
    "content",
    [
        pickle.dumps({"key": 1}, 0),
        pickle.dumps(range(3), 0),
        pickle.dumps(range(3), 2),
        *((FAULTS / name).read_bytes() for name in ("zero3.pt", "nan_legacy.pt")),
    ],
    ids=["text", "text call", "binary call", "zip", "legacy"],
)
def test_converted_line_ends(tmp_path, content):
    assert modelindex.inspect(write(tmp_path / "a.pkl", content.replace(b"\n", b"\r\n"))).error_kind == "line-ends"


def test_a_storage_longer_than_declared(tmp_path):
    path = edited_zip("faults/zero3.pt", tmp_path / "a.pt", ("0", b"", b"1234"))
    assert modelindex.inspect(path).error == "data/0 has 4 bytes, and data.pkl expects 0"


def tar(*, magic=True):
    member = tarfile.TarInfo("a.safetensors")
    member.size = len(SOUND)
    header = bytearray(member.tobuf(tarfile.USTAR_FORMAT))
    if not magic:
        header[257:], header[148:156] = bytes(255), b" " * 8
        header[148:155] = b"%06o\0" % sum(header)
    return bytes(header) + SOUND.ljust(10240 - 512, b"\0")


def zipped():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("a.safetensors", SOUND)
    return buffer.getvalue()


PACKED = {
    **{f"a.tar.{end}": compress(tar()) for end, compress in CODECS.items()},
    **{f"a.safetensors.{end}": compress(SOUND) for end, compress in CODECS.items()},
    **{f"padded.tar.{end}": CODECS[end](tar()) + bytes(9000) for end in ("gz", "bz2")},
    "members.safetensors.gz": gzip.compress(SOUND[:99]) + bytes(3) + gzip.compress(SOUND[99:]) + bytes(1),
    "v7.tar": tar(magic=False),
    "v7.tgz": gzip.compress(tar(magic=False)),
    "launcher.zip": b"#!/bin/sh\nexit 0\n" + zipped(),
}


@pytest.mark.parametrize("name", PACKED)
def test_a_packed_model_is_read(tmp_path, name):
    write(tmp_path / "in" / name, PACKED[name])
    assert rows("in", "status, parameter_count") == [("ok", 108)]


@pytest.mark.parametrize("end", CODECS)
def test_a_truncated_stream_is_damaged(tmp_path, end):
    assert modelindex.inspect(write(tmp_path / f"a.safetensors.{end}", CODECS[end](SOUND)[:-9])).status == "damaged"


def test_subclasses_have_their_logical_name_shape_and_dtype():
    model = modelindex.inspect(FAULTS / "subclasses.pt", checksum=True)
    assert [(it.name, it.dtype, it.shape, it.numel, it.nan_count) for it in model.tensors] == [
        ("sharded", "float32", [3, 13], 39, 3),
        ("int8", "float32", [16, 32], 512, 0),
        ("tied", "float32", [16, 32], 512, 0),
        ("nested", "float32", [2, -1, -1], 20, 0),
        ("jagged", "float32", [2, -1, 4], 20, 0),
    ]
    assert model.parameter_count == 39 + 512 + 20 + 20
    assert 512 < model.tensors[1].size_bytes < 1024
