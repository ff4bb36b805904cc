"""Typed facts, nested pickles and the kinds of faults."""

import pickle
import shutil
from pathlib import Path

import modelindex
import pytest
from modelindex.warehouse.engine import backfills

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_typed_facts_agree_with_what_an_older_warehouse_reads_from_metadata(sql):
    modelindex.crawl(FIXTURES / "torch")
    modelindex.crawl([FIXTURES / "executorch", FIXTURES / "paddle", FIXTURES / "other"])
    noted = {name: how["backfill"] for name, how in backfills("artifacts").items() if "key" in how}
    filled = set()
    for name, backfill in noted.items():
        rows = sql(f"SELECT path, {name}::VARCHAR FROM artifacts WHERE {name} IS NOT NULL ORDER BY 1")
        assert rows == sql(
            f"SELECT path, ({backfill})::VARCHAR AS it FROM metadata GROUP BY 1 HAVING it NOT NULL ORDER BY 1"
        )
        if rows:
            filled.add(name)
    assert filled >= {"frozen", "prepacked", "opset", "heavy_kernels", "program_kind", "file_layout"}


def test_a_warehouse_of_version_1_has_the_typed_facts(scratch_warehouse, sql):
    shutil.copytree(FIXTURES / "warehouses/1", scratch_warehouse, dirs_exist_ok=True)
    kinds = sql("SELECT path, value FROM metadata WHERE key = 'program_kind' ORDER BY 1")
    assert kinds
    assert sql("SELECT path, program_kind FROM artifacts WHERE program_kind IS NOT NULL ORDER BY 1") == kinds


def test_the_fault_of_a_nested_pickle_is_the_models(tmp_path):
    shutil.copytree(FIXTURES / "paddle/mlp_pir", tmp_path, dirs_exist_ok=True)
    (tmp_path / "model.pdiparams.info").write_bytes(pickle.dumps([print, *range(50)], 2)[:-5])
    model = modelindex.inspect(tmp_path / "model.json")
    assert (model.status, model.error_kind) == ("damaged", "truncated")
    assert [(row.member, row.name) for row in model.imports] == [("model.pdiparams.info", "__builtin__.print")]


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        (Path.unlink, "missing-companion"),
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "truncated"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1"), "lfs-pointer"),
        (lambda path: shutil.copy(FIXTURES / "paddle/cnn_pir/model.pdiparams", path), "wrong-companion"),
    ],
)
def test_a_fault_of_the_weights_has_its_kind(tmp_path, change, kind):
    shutil.copytree(FIXTURES / "paddle/mlp_pir", tmp_path, dirs_exist_ok=True)
    change(tmp_path / "model.pdiparams")
    assert modelindex.inspect(tmp_path / "model.json").error_kind == kind


@pytest.mark.parametrize("suffix", ["gguf", "onnx", "pdmodel", "pkl.gz", "pte", "ptl", "safetensors", "tflite"])
def test_a_file_that_is_cut_short_is_truncated(tmp_path, suffix):
    whole = max(FIXTURES.rglob(f"*.{suffix}"), key=lambda path: path.stat().st_size)
    content = whole.read_bytes()
    (tmp_path / whole.name).write_bytes(content[: len(content) * 3 // 5])
    assert modelindex.inspect(tmp_path / whole.name).error_kind == "truncated"
