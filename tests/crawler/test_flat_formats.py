"""What a crawl spends on safetensors and GGUF, which the scanner reads itself."""

import json
import struct
import sys
from pathlib import Path

import modelindex
import pytest
from modelindex.crawler.pool import Pool


def write_safetensors(path, header, data=b""):
    text = header.encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)
    return path


def write_shards(folder, count, padding=0):
    folder.mkdir()
    places = {f"w{number}": f"model-{number:05}-of-{count:05}.safetensors" for number in range(1, count + 1)}
    for tensor, shard in places.items():
        entry = {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]}
        write_safetensors(folder / shard, json.dumps({tensor: entry}), b"\1")
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}) + " " * padding)
    return folder


def write_gguf(path, code, kind, value):
    path.write_bytes(struct.pack(f"<4sIQQQ3sI{code}", b"GGUF", 3, 0, 1, 3, b"a.b", kind, value))
    return path


def test_no_worker_is_asked(tmp_path, sql, monkeypatch):
    monkeypatch.delattr(Pool, "decode")
    folder = write_shards(tmp_path / "models", 3)
    write_gguf(folder / "empty.gguf", "I", 4, 1)
    modelindex.crawl(folder)
    assert sql("SELECT status, count(*) FROM artifacts GROUP BY ALL") == [("ok", 4)]


@pytest.mark.skipif(sys.platform != "linux", reason="it counts with /proc")
def test_an_index_is_read_once_for_all_its_shards(tmp_path):
    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    modelindex.crawl(write_shards(tmp_path / "imports", 1))
    folder, before = write_shards(tmp_path / "models", 40, padding=2**20), bytes_read()
    modelindex.crawl(folder)
    assert 2**20 < bytes_read() - before < 8 * 2**20


def test_of_a_name_that_occurs_twice_the_last_counts(tmp_path):
    entry = '"w": {{"dtype": "U8", "shape": [{0}], "data_offsets": [0, {0}]}}'.format
    model = modelindex.inspect(write_safetensors(tmp_path / "m.safetensors", f"{{{entry(1)}, {entry(2)}}}", b"12"))
    assert (model.status, [tensor.shape for tensor in model.tensors]) == ("ok", [[2]])


@pytest.mark.parametrize(
    ("code", "kind", "value", "text"),
    [
        ("f", 6, 1e-5, "1e-05"),
        ("f", 6, 10000, "10000"),
        ("f", 6, 1e6, "1e+06"),
        ("f", 6, 0.123456789, "0.123457"),
        ("f", 6, float("-inf"), "-inf"),
        ("d", 12, 2, "2.0"),
        ("h", 3, -2, "-2"),
        ("Q", 10, 2**64 - 1, "18446744073709551615"),
        ("?", 7, True, "true"),
    ],
)
def test_the_numbers_of_a_gguf_header(tmp_path, code, kind, value, text):
    model = modelindex.inspect(write_gguf(tmp_path / "m.gguf", code, kind, value))
    assert ("a.b", text) in [(row.key, row.value) for row in model.metadata]


@pytest.mark.parametrize(
    ("entry", "status"),
    [
        ('{"data_offsets": [0, 1], "note": {"a": [1.5]}, "shape": [1], "\\u0064type": "U8"}', "ok"),
        ('{"dtype": "U8", "dtype": "U8", "shape": [1], "data_offsets": [0, 1]}', "damaged"),
        ('{"dtype": "U8", "shape": [1.0], "data_offsets": [0, 1]}', "damaged"),
        ('{"dtype": "U8", "shape": [-1, -1], "data_offsets": [0, 1]}', "damaged"),
        ('{"dtype": "U8", "shape": [1], "data_offsets": [0, 1, 1]}', "damaged"),
        ('{"dtype": "U8", "shape": [1], "data_offsets": [0, 1]}} {', "damaged"),
        ('{"dtype": "U8", "shape": [1]}', "damaged"),
    ],
)
def test_a_safetensors_entry_is_judged_as_the_library_does(tmp_path, entry, status):
    file = write_safetensors(tmp_path / "m.safetensors", f'{{"__metadata__": null, "w": {entry}}}', b"1")
    assert modelindex.inspect(file).status == status


@pytest.mark.parametrize(("order", "version", "size"), [("<", 3, "Q"), (">", 3, "Q"), ("<", 1, "I")])
def test_a_key_after_a_long_gguf_vocabulary_is_found(tmp_path, order, version, size):
    def text(content):
        return struct.pack(order + size, len(content)) + content

    words = [b"w" * (number % 23) for number in range(30_000)] + [b"long" * 100_000, b""]
    head = b"GGUF" + struct.pack(f"{order}I2{size}", version, 0, 2)
    vocabulary = text(b"a.words") + struct.pack(f"{order}II{size}", 9, 8, len(words)) + b"".join(map(text, words))
    file = tmp_path / "m.gguf"
    file.write_bytes(head + vocabulary + text(b"a.last") + struct.pack(order + "I", 8) + text(b"found"))
    notes = {row.key: row.value for row in modelindex.inspect(file).metadata}
    assert (notes["a.words.length"], notes["a.last"]) == ("30002", "found")
    file.write_bytes(head + vocabulary[:-9])
    assert modelindex.inspect(file).error_kind == "truncated"
