"""A file is `ok` exactly if its real loader takes it, and one network has one count in every format."""

import json
import shutil
import struct
from pathlib import Path

import modelindex
import pytest

FIXTURES = Path(__file__).parents[1] / "fixtures"
CONVERTED, SAVED = FIXTURES / "converted", FIXTURES / "saved"


def answers_in(folder):
    return json.loads((folder / "answers.json").read_text())


CASES = {folder / name: answer for folder in (CONVERTED, SAVED) for name, answer in answers_in(folder).items()}


def notes(model):
    return {row.key: row.value for row in model.metadata}


def assert_agrees(path, answer):
    model = modelindex.inspect(path)
    assert answer["loads"] == ("error" not in answer)
    assert model.status == ("ok" if answer["loads"] else "damaged"), model.error
    weights = {row.storage or row.name: row.numel for row in model.tensors if row.role == "parameter"}
    found = {
        "loads": answer["loads"],
        "error": answer.get("error") if answer.get("error", "") in str(model.error) else model.error,
        "parameters": sum(weights.values()),
        "notes": {key: notes(model).get(key) for key in answer.get("notes", ())},
        "inputs": [[port.name, port.dtype, port.shape] for port in model.ports if port.direction == "input"],
        "outputs": [[port.name, port.dtype, port.shape] for port in model.ports if port.direction == "output"],
    }
    assert {key: found[key] if key in found else getattr(model, key) for key in answer} == answer


def fault_of(path):
    model = modelindex.inspect(path)
    assert model.status == "damaged"
    return model.error_kind, model.error


def outdated(path):
    return [finding.message for finding in modelindex.check(path).findings if finding.rule == "outdated-version"]


@pytest.fixture
def copy(tmp_path):
    return lambda folder: Path(shutil.copytree(folder, tmp_path / folder.name))


@pytest.mark.parametrize("path", CASES, ids=lambda path: str(path.relative_to(FIXTURES)))
def test_agrees_with_the_loader(path):
    assert_agrees(path, CASES[path])


@pytest.mark.frameworks
@pytest.mark.parametrize("name", answers_in(SAVED))
def test_agrees_with_the_loader_on_fresh_files(fresh_fixtures, name):
    folder = fresh_fixtures("saved")
    assert_agrees(folder / name, answers_in(folder)[name])


def test_a_crawl_finds_each_model_once(sql):
    modelindex.crawl([CONVERTED, SAVED])
    assert sorted(sql("SELECT path FROM artifacts")) == sorted((str(path),) for path in CASES)
    others = sql("SELECT DISTINCT parse_filename(path) FROM files WHERE role = 'other' ORDER BY 1")
    assert others == [("answers.json",), ("settings.json",)]


@pytest.mark.parametrize(
    ("folder", "model", "victim"),
    [
        *((CONVERTED, name, name) for name in ["frozen.pb", "network.ort", "network.xml", "objects.index"]),
        *((CONVERTED, name, name) for name in ["old.ckpt", "trees.json", "trees.ubj"]),
        (CONVERTED, "network.xml", "network.bin"),
        (CONVERTED, "snappy.index", "snappy.data-00000-of-00001"),
        (SAVED, "binary.pdparams", "binary.pdparams"),
        (SAVED / "pieces", "0.metadata", "0_0.distcp"),
        (SAVED / "safe_pieces", "0.metadata", "0_0.safetensors"),
        (SAVED / "ranks", "__0.metadata", "__1.metadata"),
        (SAVED / "ranks", "__0.metadata", "__1_0.distcp"),
        (SAVED / "jit", "m.pdmodel", "m.pdiparams.info"),
    ],
)
def test_a_truncated_file_damages_its_model(copy, folder, model, victim):
    folder = copy(folder)
    content = (folder / victim).read_bytes()
    for size in [len(content) - 9, len(content) * 2 // 3]:
        (folder / victim).write_bytes(content[:size])
        assert fault_of(folder / model)[0] == "truncated"


@pytest.mark.parametrize(
    ("folder", "lost", "cause"),
    [
        ("ranks", "__1*", "lacks a rank: it has 54 of the 108 elements"),
        ("ranks", "__0*", "__0.metadata is missing"),
        ("ranks", "__1.metadata", "__1.metadata is missing"),
        ("ranks", "__1_0.distcp", "__1_0.distcp is missing"),
        ("pieces", "*.distcp", "0_0.distcp is missing"),
        ("pieces", "*.metadata", "0.metadata is missing"),
    ],
)
def test_a_lost_part_of_a_distributed_checkpoint_is_one_fault(copy, sql, folder, lost, cause):
    folder = copy(SAVED / folder)
    modelindex.crawl(folder)
    for path in folder.glob(lost):
        path.unlink()
    modelindex.crawl(folder)
    ((kind, error),) = sql("SELECT error_kind, error FROM artifacts")
    assert kind == "missing-companion"
    assert cause in error


def test_tflite_finds_its_external_buffer(tmp_path):
    model = shutil.copy(CONVERTED / "move_out.tflite", tmp_path)
    (tmp_path / "weights.bin").write_bytes(bytes(431))
    assert fault_of(model)[0] == "truncated"
    (tmp_path / "weights.bin").write_bytes(bytes(432))
    assert_agrees(model, {"loads": True, "parameters": 163})


def test_lightgbm_finds_its_trees_by_their_sizes(tmp_path):
    content, path = (CONVERTED / "trees.txt").read_bytes(), tmp_path / "trees.txt"
    path.write_bytes(content[: content.index(b"Tree=1") + 20])
    assert fault_of(path)[0] == "truncated"
    path.write_bytes(content.replace(b"\n", b"\r\n"))
    assert "line ends were converted" in fault_of(path)[1]


@pytest.mark.parametrize(
    "name", ["network.onnx", "typed.onnx", "network.ort", "frozen.pb", "network.xml", "objects.index"]
)
def test_storage_is_the_place_of_a_tensors_bytes(name):
    def matrix(name):
        (row,) = (row for row in modelindex.inspect(CONVERTED / name).tensors if row.numel == 48)
        file, _, offset = row.storage.rpartition("@")
        return (CONVERTED / (file or name)).read_bytes()[int(offset) :][: row.size_bytes]

    assert matrix(name) == matrix("constants.onnx")


def test_a_fluid_program_that_was_saved_alone_is_not_damaged(tmp_path):
    model = modelindex.inspect(shutil.copy(FIXTURES / "paddle/combined/__model__", tmp_path))
    assert (model.status, model.file_layout) == ("ok", "program_only")


# No library writes the files below any longer, so they follow the formats' sources.


def test_a_removed_gguf_type_is_outdated(tmp_path):
    for kind, found in [(2, []), (31, ["it has tensors of type q4_0_4_4, which llama.cpp has removed"])]:
        header = struct.pack("<4sIQQQ1sIQIQ", b"GGUF", 3, 1, 0, 1, b"w", 1, 32, kind, 0)
        (path := tmp_path / f"{kind}.gguf").write_bytes(header.ljust(64 + 18, b"\0"))
        assert outdated(path) == found
        assert modelindex.inspect(path).weight_bytes == 18


@pytest.mark.parametrize(
    ("header", "size", "is_outdated"),
    [
        (struct.pack("<4s8II1sf", b"tjgg", 3, 1, 32, 1, 2, 1, 16, 2, 1, b"a", 0), 18, True),
        (struct.pack("<4s8II1sf", b"fmgg", 1, 1, 32, 1, 2, 1, 16, 2, 1, b"a", 0), 20, True),
        (struct.pack("<4s7II1s", b"lmgg", 1, 32, 1, 2, 1, 16, 2, 1, b"a"), 20, True),
        (struct.pack("<4s14I", b"lmgg", 1, 1500, 384, 6, 4, 448, 384, 6, 4, 80, 2002, 80, 0, 0), 18, False),
    ],
    ids=["ggjt", "ggmf", "llama", "whisper"],
)
def test_ggml_is_outdated_except_for_whisper(tmp_path, header, size, is_outdated):
    content = header + struct.pack("<4I1s", 1, 1, 2, 32, b"w")
    content += bytes(-len(content) % 32 * header.startswith(b"tjgg") + size)
    (path := tmp_path / "weights.bin").write_bytes(content)
    model = modelindex.inspect(path)
    assert (model.format, model.parameter_count, model.weight_bytes) == ("ggml", 32, size)
    assert bool(outdated(path)) == is_outdated
    assert fault_of(content[:-1])[0] == "truncated"
