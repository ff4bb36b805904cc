"""safetensors, ONNX, GGUF, TFLite and their kin, against what their own libraries say."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import shutil
import struct
import tarfile
import zipfile
import zlib
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import modelindex
import numpy as np
import pytest
from modelindex._native import Source, scan
from modelindex.errors import FormatError
from modelindex.formats.torch import distributed as torch_distributed
from modelindex.schema import Artifact
from modelindex.storage.folder import ModelFile

FIXTURES = Path(__file__).parents[1] / "fixtures"
LIGHT, HEAVY = FIXTURES / "other", FIXTURES / "tensorflow_coreml"


def answers_in(folder):
    return json.loads((folder / "answers.json").read_text())


CASES = [
    pytest.param(folder / name, answer, id=name)
    for folder in [LIGHT, HEAVY]
    for name, answer in answers_in(folder).items()
]


def noted(model, key):
    return sorted(row.value for row in model.metadata if row.key == key)


def assert_agrees(path, answer):
    model = modelindex.inspect(path)
    assert (model.status, model.error) == ("ok", None)

    def described(rows):
        return [[row.name, row.dtype, row.shape] for row in rows]

    found = {
        "tensors": sorted(described(model.tensors)),
        "inputs": described(port for port in model.ports if port.direction == "input"),
        "outputs": described(port for port in model.ports if port.direction == "output"),
        "operators": sum((Counter({row.name: row.count}) for row in model.operators), Counter()),
        "imports": sorted({row.name for row in model.imports}),
        "opsets": noted(model, "opset"),
    }
    assert {key: found[key] if key in found else getattr(model, key) for key in answer} == answer


def error_of(target):
    model = modelindex.inspect(target)
    assert model.status == "damaged"
    return model.error


def cut(path, size):
    path.write_bytes(path.read_bytes()[:size])


@pytest.fixture
def copy(tmp_path):
    return lambda folder: Path(shutil.copytree(folder, tmp_path / folder.name))


@pytest.mark.parametrize(("path", "answer"), CASES)
def test_agrees_with_the_library(path, answer):
    assert_agrees(path, answer)


@pytest.mark.frameworks
@pytest.mark.parametrize("name", answers_in(LIGHT))
def test_agrees_with_the_library_on_fresh_files(fresh_fixtures, name):
    folder = fresh_fixtures("other")
    assert_agrees(folder / name, answers_in(folder)[name])


def test_a_crawl_finds_each_model_once_and_gives_it_its_companions(sql):
    modelindex.crawl([LIGHT, HEAVY])
    assert sorted(sql("SELECT path, status FROM artifacts")) == sorted((str(case.values[0]), "ok") for case in CASES)
    owners = sql("SELECT parse_filename(path), parse_filename(artifact) FROM files WHERE role = 'companion'")
    assert dict(owners) == {
        "model.safetensors.index.json": "model-00001-of-00003.safetensors",
        "model.onnx.data": "model.onnx",
        "weight": "model.onnx",
        "scale": "model.onnx",
        "__0_0.distcp": ".metadata",
        "__0_1.distcp": ".metadata",
        "weight.bin": "model.mlmodel",
        "fingerprint.pb": "saved_model.pb",
        "variables.index": "saved_model.pb",
        "variables.data-00000-of-00001": "saved_model.pb",
    }


@pytest.mark.parametrize(("path", "answer"), CASES)
def test_a_cut_file_is_damaged_with_its_cause(path, answer, tmp_path):
    # A GGUF file ends with padding that no loader needs.
    content = path.read_bytes()[: -31 if path.suffix == ".gguf" else None]
    for size in [len(content) // 3, len(content) // 2, len(content) - 40, len(content) - 1]:
        (tmp_path / path.name).write_bytes(content[:size])
        assert "Error)" not in error_of(tmp_path / path.name), size


@pytest.mark.parametrize(
    ("path", "format"),
    [
        (LIGHT / "dtypes.safetensors", "safetensors"),
        (LIGHT / "gated.onnx", "onnx"),
        (LIGHT / "tiny.gguf", "gguf"),
        (LIGHT / "xz.joblib", "pickle"),
        (LIGHT / "stored.npz", "npz"),
        (LIGHT / "distributed/.metadata", "torch_distributed"),
        (HEAVY / "affine.tflite", "tflite"),
        (HEAVY / "net.keras", "keras"),
        (HEAVY / "net.h5", "hdf5"),
        (HEAVY / "dense.mlmodel", "coreml"),
    ],
)
def test_content_decides_the_format(path, format):
    model = modelindex.inspect(path.read_bytes())
    assert (model.format, model.status) == (format, "ok")


@pytest.mark.parametrize(
    ("folder", "format"),
    [
        (LIGHT / "distributed", "torch_distributed"),
        (HEAVY / "saved", "saved_model"),
        (HEAVY / "dense.mlpackage", "coreml"),
    ],
)
def test_inspect_takes_a_model_that_is_a_folder(folder, format):
    assert modelindex.inspect(folder).format == format


@pytest.mark.parametrize(
    ("folder", "model", "companion"),
    [
        (LIGHT / "external", "model.onnx", "model.onnx.data"),
        (LIGHT / "scattered", "model.onnx", "scale"),
        (LIGHT / "distributed", ".metadata", "__0_1.distcp"),
        (HEAVY / "saved", "saved_model.pb", "variables/variables.data-00000-of-00001"),
        (HEAVY / "saved", "saved_model.pb", "variables/variables.index"),
        (HEAVY / "dense.mlpackage/Data/com.apple.CoreML", "model.mlmodel", "weights/weight.bin"),
    ],
)
def test_a_cut_or_missing_companion_damages_its_model(copy, sql, folder, model, companion):
    folder = copy(folder)
    modelindex.crawl([folder])
    for harm, cause in [(lambda path: cut(path, -1), "is truncated"), (Path.unlink, "is missing")]:
        harm(folder / companion)
        modelindex.crawl([folder])
        ((path, status, error),) = sql("SELECT path, status, error FROM artifacts")
        assert (path, status) == (str(folder / model), "damaged")
        assert f"{companion} {cause}" in error


# Shards


@pytest.mark.parametrize("has_index", [True, False])
def test_a_missing_shard_damages_the_others_until_it_is_back(copy, sql, has_index):
    folder, name = copy(LIGHT / "sharded"), "model-00002-of-00003.safetensors"
    if not has_index:
        (folder / "model.safetensors.index.json").unlink()
    modelindex.crawl([folder])
    (folder / name).unlink()
    modelindex.crawl([folder])
    assert sql("SELECT status, error FROM artifacts") == 2 * [
        ("damaged", f"the model is incomplete: its shard {name} is missing")
    ]
    shutil.copy(LIGHT / "sharded" / name, folder)
    modelindex.crawl([folder])
    assert sql("SELECT status FROM artifacts") == 3 * [("ok",)]


def test_an_index_without_any_shard_stands_for_the_model(tmp_path, sql):
    index = shutil.copy(LIGHT / "sharded/model.safetensors.index.json", tmp_path)
    modelindex.crawl([tmp_path])
    assert sql("SELECT path, format, status FROM artifacts") == [(str(index), "safetensors", "damaged")]


def test_the_index_of_pickled_shards_counts_once_one_of_them_is_there(copy, sql):
    folder = copy(LIGHT / "sharded")
    places = {"a": "pytorch_model-00001-of-00002.bin", "b": "pytorch_model-00002-of-00002.bin"}
    (folder / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": places}))
    for shard, faults in [(None, 0), (places["a"], 1), (places["b"], 0)]:
        if shard:
            (folder / shard).write_bytes(pickle.dumps({}))
        modelindex.crawl([folder])
        assert sql("SELECT count(*) FROM artifacts WHERE status <> 'ok'") == [(faults,)]


def test_a_shard_from_another_model_lacks_its_tensors(copy):
    folder = copy(LIGHT / "sharded")
    shard = shutil.copy(LIGHT / "dtypes.safetensors", folder / "model-00001-of-00003.safetensors")
    assert "lacks the tensor layer0.weight (and 1 more)" in error_of(shard)


def test_a_corrupt_index_is_reported(copy, sql):
    folder = copy(LIGHT / "sharded")
    cut(folder / "model.safetensors.index.json", 100)
    modelindex.crawl([folder])
    faults = sql("SELECT parse_filename(path) FROM artifacts WHERE status = 'damaged'")
    assert faults == [("model.safetensors.index.json",)]


def test_a_split_gguf_needs_all_its_parts(copy):
    folder = copy(LIGHT / "split")
    (folder / "tiny-00002-of-00002.gguf").unlink()
    assert "tiny-00002-of-00002.gguf is missing" in error_of(folder / "tiny-00001-of-00002.gguf")


def test_a_distributed_save_that_did_not_finish_is_damaged(copy, sql):
    folder = copy(LIGHT / "distributed")
    (folder / ".metadata").unlink()
    modelindex.crawl([folder])
    assert sql("SELECT DISTINCT format, error FROM artifacts") == [
        ("torch_distributed", "the checkpoint is incomplete: its .metadata is missing")
    ]
    shutil.copy(LIGHT / "distributed/.metadata", folder)
    modelindex.crawl([folder])
    assert sql("SELECT status FROM artifacts") == [("ok",)]


def test_the_imports_of_a_distributed_checkpoints_other_values_are_listed():
    imports = modelindex.inspect(LIGHT / "distributed").imports
    assert [row.name for row in imports if row.member == "steps"] == ["__builtin__.xrange"]


# safetensors


@pytest.mark.parametrize(
    ("entries", "data_size", "cause"),
    [
        ({"w": ("F32", [2], 0, 8)}, 9, "1 bytes follow its last tensor"),
        ({"w": ("F32", [3], 0, 8)}, 8, "does not fit its 8 bytes"),
        ({"v": ("F32", [2], 0, 8), "w": ("F32", [2], 4, 12)}, 12, "tensor w does not start where"),
        ({"w": ("F32", [-2], 0, 8)}, 8, "header is corrupt"),
    ],
)
def test_safetensors_that_the_library_refuses(entries, data_size, cause):
    table = {name: {"dtype": it[0], "shape": it[1], "data_offsets": it[2:]} for name, it in entries.items()}
    header = json.dumps(table).encode()
    assert cause in error_of(struct.pack("<Q", len(header)) + header + bytes(data_size))


def test_a_url_in_a_models_properties_loses_its_secrets():
    header = json.dumps({"__metadata__": {"base": "from https://me:secret@example.org/m?token=secret on"}}).encode()
    model = modelindex.inspect(struct.pack("<Q", len(header)) + header)
    assert noted(model, "safetensors.base") == ["from https://example.org/m on"]


# ONNX and GGUF, at sizes that no fixture can have


class Padded(io.RawIOBase):
    """A file with a long run of zeros inside, which counts the bytes that are read of it."""

    def __init__(self, head, zeros, tail):
        self.head, self.zeros, self.tail = head, zeros, tail
        self.position = self.bytes_read = 0

    def tell(self):
        return self.position

    def seek(self, offset, whence=0):
        self.position = offset + (len(self.head) + self.zeros + len(self.tail) if whence else 0)

    def read(self, size):
        start, tail_start = self.position, len(self.head) + self.zeros
        self.bytes_read += size
        tail = self.tail[max(start - tail_start, 0) : max(start + size - tail_start, 0)]
        return self.head[start : start + size].ljust(size - len(tail), b"\0") + tail


def varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def field(number, content, missing=0):
    return varint(number << 3 | 2) + varint(len(content) + missing) + content


OPSET = field(8, b"\x10\x12")


def float_tensor(count):
    """Without its values, which are to follow."""
    return b"\x08" + varint(count) + b"\x10\x01" + field(8, b"w") + field(9, b"", 4 * count)


def test_onnx_weights_are_stepped_over():
    count = 500_000_000
    file = Padded(b"\x08\x08" + field(7, field(5, float_tensor(count), 4 * count), 4 * count), 4 * count, OPSET)
    model = modelindex.inspect(file)
    assert (model.status, model.parameter_count, noted(model, "opset")) == ("ok", count, ["ai.onnx:18"])
    assert file.bytes_read < 100_000


def test_onnx_text_need_not_be_utf8():
    note = field(14, field(1, b"author") + field(2, b"Jos\xe9"))
    model = modelindex.inspect(b"\x08\x08" + field(2, b"caf\xe9") + field(7, field(2, b"r\xe9seau")) + OPSET + note)
    assert (model.status, model.graphs[0].name, noted(model, "onnx.author")) == ("ok", r"r\xe9seau", [r"Jos\xe9"])


def test_onnx_subgraphs_nested_without_end_are_refused():
    graph = b""
    for _ in range(200):
        graph = field(1, field(4, b"If") + field(5, field(6, graph)))
    assert modelindex.inspect(b"\x08\x08" + field(7, graph) + OPSET).status == "refused"


def test_onnx_external_data_outside_the_folder_is_not_opened(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "del.onnx.dat").write_bytes((LIGHT / "external/model.onnx.data").read_bytes())
    content = (LIGHT / "external/model.onnx").read_bytes().replace(b"model.onnx.data", b"../del.onnx.dat")
    (tmp_path / "model/model.onnx").write_bytes(content)
    assert "../del.onnx.dat is missing" in error_of(tmp_path / "model/model.onnx")


@pytest.mark.parametrize(("version", "size"), [(1, "I"), (2, "Q"), (3, "Q")])
def test_the_tensors_after_a_large_gguf_vocabulary_are_found(version, size):
    def text(content):
        return struct.pack(f"<{size}", len(content)) + content

    tokens = b"".join(text(b"%d" % number) for number in range(150_000))
    header = b"GGUF" + struct.pack(f"<I2{size}", version, 1, 1)
    header += text(b"tokenizer.ggml.tokens") + struct.pack(f"<II{size}", 9, 8, 150_000) + tokens
    header += text(b"w") + struct.pack(f"<I{size}IQ", 1, 10**9, 0, 0)
    file = Padded(header, -len(header) % 32 + 4 * 10**9, b"")
    model = modelindex.inspect(file)
    assert (model.status, model.parameter_count) == ("ok", 10**9)
    assert noted(model, "tokenizer.ggml.tokens.length") == ["150000"]
    assert file.bytes_read < 2 * len(header)


def test_long_gguf_values_stay_out_of_the_tables():
    model = modelindex.inspect(LIGHT / "tiny.gguf")
    assert (noted(model, "general.architecture"), noted(model, "tokenizer.chat_template")) == (["llama"], [])


# Compressed streams

COMPRESSORS = {"tar.gz": gzip.compress, "tar.bz2": bz2.compress, "tar.xz": lzma.compress}


@pytest.mark.parametrize("protocol", range(6))
def test_a_compressed_pickle_has_the_rows_of_the_plain_one(protocol):
    content = pickle.dumps({"w": np.arange(3000.0), "then": Counter}, protocol)
    plain, packed = modelindex.inspect(content), modelindex.inspect(gzip.compress(content))
    assert (packed.imports, packed.tensors, packed.pickles) == (plain.imports, plain.tensors, plain.pickles)
    assert noted(packed, "compression") == ["gzip"]


def test_an_import_after_more_than_fits_in_memory_is_found():
    model = modelindex.inspect(zlib.compress(pickle.dumps([bytes(40 << 20), Counter], 4), 1))
    assert (model.status, [row.name for row in model.imports]) == ("ok", ["collections.Counter"])


def test_the_wrapper_of_joblib_before_0_10_is_read():
    content = pickle.dumps(Counter("ab"), 2)
    wrapped = b"ZF" + hex(len(content)).ljust(19).encode() + zlib.compress(content)
    assert [row.name for row in modelindex.inspect(wrapped).imports] == ["collections.Counter"]


def test_a_wrong_checksum_damages_a_compressed_pickle_and_keeps_its_imports():
    content = bytearray((LIGHT / "gzip.joblib").read_bytes())
    content[-6] ^= 1
    model = modelindex.inspect(content)
    assert (model.status, model.parameter_count) == ("damaged", None)
    assert "gzip stream" in model.error
    assert model.imports == modelindex.inspect(LIGHT / "gzip.joblib").imports


def test_a_compressed_torch_checkpoint_is_read(tmp_path):
    plain = next(path for path in sorted((FIXTURES / "torch").glob("*.pt")) if path.read_bytes()[:2] == b"PK")
    (tmp_path / "model.pt.gz").write_bytes(gzip.compress(plain.read_bytes()))
    assert modelindex.inspect(tmp_path / "model.pt.gz").tensors == modelindex.inspect(plain).tensors != []


def test_show_pickle_reads_through_compression(cli):
    assert "LogisticRegression" in cli("show-pickle", LIGHT / "lz4.joblib").stdout


@pytest.mark.parametrize("kind", COMPRESSORS)
def test_a_compressed_tar_is_a_container_and_compressed_text_is_nothing(kind):
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
        tar.add(LIGHT / "gated.onnx", "gated.onnx")
    assert scan(Source(COMPRESSORS[kind](archive.getvalue())), "") == (kind, None)
    assert scan(Source(COMPRESSORS[kind](b"col,size\n" + b"1,2\n" * 1000)), "") == ("nothing", None)


def test_a_keras_layer_may_have_an_argument_called_layers():
    config = {"config": {"layers": [{"class_name": "Stack", "config": {"layers": 3}}]}}
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, content in {"metadata.json": {}, "config.json": config, "model.weights.npz": {}}.items():
            archive.writestr(name, json.dumps(content))
    model = modelindex.inspect(data.getvalue())
    assert (model.status, [operator.name for operator in model.operators]) == ("ok", ["Stack"])


def test_only_the_start_of_compressed_data_is_read():
    file = Padded(gzip.compress(np.random.default_rng(0).bytes(500_000).hex().encode()), 0, b"")
    with pytest.raises(FormatError):
        modelindex.inspect(file)
    assert file.bytes_read < 20_000


# Arrays and data


def test_an_npz_with_objects_has_their_imports():
    np.savez(file := io.BytesIO(), names=np.array(["ab"]), counts=np.array([Counter("ab")], object))
    model = modelindex.inspect(file)
    assert [(row.name, row.dtype) for row in model.tensors] == [("names", "str64"), ("counts", "object")]
    assert ("counts.npy", "collections.Counter") in [(row.member, row.name) for row in model.imports]


def test_equal_arrays_have_one_fingerprint_however_they_are_zipped():
    stored, deflated = (modelindex.inspect(LIGHT / name) for name in ["stored.npz", "deflated.npz"])
    assert stored.weights_fingerprint == deflated.weights_fingerprint is not None


def test_hdf5_under_a_data_suffix_is_no_model(tmp_path):
    with pytest.raises(FormatError):
        modelindex.inspect(shutil.copy(LIGHT / "latest.h5", tmp_path / "ocean.nc"))


def test_a_compiled_coreml_model_claims_its_weights(tmp_path, sql):
    (tmp_path / "weights").mkdir()
    (tmp_path / "model.mil").write_text("program(1.0)\n{}\n")
    (tmp_path / "weights/weight.bin").write_bytes(b"\x01" * 640)
    modelindex.crawl([tmp_path])
    assert sql("SELECT format, status FROM artifacts") == [("coreml", "ok")]
    assert sql("SELECT size_bytes FROM files WHERE role = 'companion'") == [(640,)]


@pytest.mark.parametrize("under", ["", "opt.", "app.adam."])
def test_a_distributed_checkpoints_optimizer_is_known_under_any_name(under):
    tensor = SimpleNamespace(size=(4,), properties=SimpleNamespace(dtype=None))
    items = {"model.state.w": tensor, f"{under}state.w.exp_avg": tensor, f"{under}param_groups.0.lr": None}
    artifact = Artifact()
    torch_distributed.decode(ModelFile(Source(pickle.dumps(SimpleNamespace(state_dict_metadata=items)))), artifact)
    assert [tensor.optimizer_state for tensor in artifact.tensors] == [False, True]
