"""`diff`, and the comparison that the table `differences` shares with it."""

import io
import json
import os
import pickle
import shutil
import zipfile
from pathlib import Path

import modelindex
import numpy as np
import pytest
from msgspec.structs import astuple

FIXTURES = Path(__file__).parents[1] / "fixtures"
TORCH = FIXTURES / "torch"


def rows(before, after):
    return [astuple(difference) for difference in modelindex.diff(before, after).differences]


def arrays(**shapes):
    return pickle.dumps({name: np.zeros(shape, "float32") for name, shape in shapes.items()})


def rezipped(path, edit=lambda name, data: (name, data)):
    result = io.BytesIO()
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(result, "w") as target:
        for name in source.namelist():
            target.writestr(*edit(name, source.read(name)))
    return result.getvalue()


@pytest.mark.parametrize("name", ["torch/lite.ptl", "torch/legacy.pth", "torch/no_crc.pt", "executorch/conv.pte"])
def test_a_copy_does_not_differ(tmp_path, cli, name):
    copy = shutil.copy(FIXTURES / name, tmp_path / "copy")
    assert cli("diff", FIXTURES / name, copy).stdout.endswith("No differences.\n")


def test_optimizing_shows_in_versions_operators_and_imports():
    found = rows(TORCH / "lite_v5.ptl", TORCH / "lite_optimized.ptl")
    assert ("version", "bytecode_version", "changed", "5", "8") in found
    assert ("model", "mobile_optimized", "changed", "false", "true") in found
    assert ("operator", "aten::conv2d", "removed", "1", None) in found
    assert ("operator", "prepacked::conv2d_clamp_run", "added", None, "1") in found
    assert ("import", "__torch__.torch.classes.xnnpack.Conv2dOpContext", "added", None, None) in found
    assert not [row for row in found if row[1] == "collections.OrderedDict"]


def test_tensors_are_matched_by_name():
    found = rows(arrays(same=2, grown=(2, 3), gone=1), arrays(new=(), grown=(4, 3), same=2))
    assert [row for row in found if row[0] == "tensor"] == [
        ("tensor", "gone", "removed", "float32[1]", None),
        ("tensor", "grown", "changed", "float32[2, 3]", "float32[4, 3]"),
        ("tensor", "new", "added", None, "float32[]"),
    ]


def test_rows_are_compared_across_batches(monkeypatch):
    monkeypatch.setattr("modelindex.warehouse.differences._BATCH", 2)
    found = rows(arrays(a=1, b=1, c=1, d=1, e=1), arrays(e=2, d=1, c=1, b=1, a=1))
    assert [row for row in found if row[0] == "tensor"] == [("tensor", "e", "changed", "float32[1]", "float32[2]")]


def test_inputs_and_outputs_are_matched_by_position():
    found = rows(FIXTURES / "executorch/conv.pte", FIXTURES / "executorch/partial.pte")
    assert [row[:3] for row in found if row[0] in ("input", "output")] == [
        ("input", "forward #0", "changed"),
        ("output", "forward #0", "changed"),
        ("output", "forward #1", "added"),
    ]


def test_the_one_retrained_tensor_is_named():
    model = TORCH / "state_dict.pt"
    retrained = rezipped(model, lambda name, data: (name, data[::-1] if name.endswith("/data/0") else data))
    first = modelindex.inspect(model).tensors[0].name
    assert [row[:2] for row in rows(rezipped(model), retrained)] == [
        ("model", "weights_fingerprint"),
        ("weights", first),
    ]


def test_other_values_are_found_where_the_file_holds_no_checksum():
    zeros, ones = (pickle.dumps({"w": np.full(4, value, "float32")}) for value in (0, 1))
    assert [row[:3] for row in rows(zeros, io.BytesIO(ones))] == [("file", "content", "changed")]


def test_a_flipped_bit_is_found_though_the_stored_checksums_agree():
    sound = rezipped(TORCH / "state_dict.pt")
    with zipfile.ZipFile(io.BytesIO(sound)) as archive:
        at = sound.index(archive.read("state_dict/data/0"))
    rotten = sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :]
    assert ("file", "status", "changed", "ok", "damaged") in rows(sound, rotten)


def test_the_name_that_a_model_was_saved_under_is_no_difference():
    renamed = rezipped(TORCH / "state_dict.pt", lambda name, data: (name.replace("state_dict", "checkpoint"), data))
    assert rows(rezipped(TORCH / "state_dict.pt"), renamed) == []


def test_a_file_that_two_revisions_share_does_not_differ(place):
    assert rows(*(place(f"models--org--name/snapshots/{digit * 40}/model.pt") for digit in "12")) == []


def test_other_values_are_found_in_a_companion(tmp_path):
    original = FIXTURES / "paddle/mlp"
    copy = shutil.copytree(original, tmp_path / "mlp")
    assert rows(original, copy) == []
    weights = copy / "model.pdiparams"
    weights.write_bytes(weights.read_bytes()[:-4] + b"\1\2\3\4")
    assert [row[:2] for row in rows(original, copy)] == [("file", "content")]


def test_a_damaged_model_has_not_lost_its_tensors(place, cli):
    cut = place("cut.ptl", (TORCH / "lite.ptl").read_bytes()[:5000])
    assert [row[1] for row in rows(TORCH / "lite.ptl", cut)] == ["error", "size_bytes", "status"]
    assert "(damaged: " in cli("diff", cut, cut, exit=1).stdout
    assert "is damaged" in cli("diff", cut, cut, "--format", "json", exit=1).stderr


def test_the_warehouse_says_what_diff_says(tmp_path, place, sql):
    models = [TORCH / "lite_v4.ptl", TORCH / "lite_optimized.ptl", TORCH / "dtypes.pt", TORCH / "legacy.pth"]
    for crawl_id, model in enumerate(models, start=1):
        os.utime(place("model.pt", model.name), (crawl_id, crawl_id))
        modelindex.crawl(tmp_path)
    query = "SELECT * EXCLUDE (crawl_id, path) FROM differences WHERE crawl_id = ? AND name <> 'modified_at'"
    for crawl_id in (2, 3, 4):
        assert set(sql(query, crawl_id)) == set(rows(models[crawl_id - 2], models[crawl_id - 1])) != set()


def test_long_lists_are_cut_on_a_screen_only(place, cli):
    files = place("a.pkl", arrays(w=1)), place("b.pkl", arrays(w=1, **{f"layer{n:02}": 1 for n in range(30)}))
    short = cli("diff", *files, exit=1).stdout
    assert "and 18 more" in short and "layer29" not in short and "1 -> 31 (+30)" in short
    assert "layer29" in cli("diff", *files, "--all", exit=1).stdout
    listed = json.loads(cli("diff", *files, "--format", "json", exit=1).stdout)
    assert {"aspect": "tensor", "name": "layer29", "change": "added", "before": None, "after": "float32[1]"} in listed


def test_names_stay_text(place, cli):
    name = "'); DROP TABLE x; --\x1b[2J\0"
    files = place("a.pkl", arrays(w=1)), place("b.pkl", arrays(**{name: 1}))
    assert ("tensor", name, "added", None, "float32[1]") in rows(*files)
    assert "\x1b" not in cli("diff", *files, exit=1).stdout


@pytest.mark.parametrize(("name", "cause"), [("missing.pt", "cannot read"), ("notes.txt", "no model")])
def test_what_is_no_model_exits_2(tmp_path, place, cli, name, cause):
    place("notes.txt", b"hello")
    assert cause in cli("diff", TORCH / "lite.ptl", tmp_path / name, exit=2).stderr


def test_the_screen_leads_with_the_change_of_precision(place, cli):
    before, after = ({f"{dtype}{n}": np.ones((32, 32), dtype) for n in range(40)} for dtype in ("int8", "float32"))
    files = place("a.pkl", pickle.dumps(before)), place("b.pkl", pickle.dumps(after))
    assert cli("diff", *files, exit=1).stdout.splitlines()[2] == "weights int8 to float32, +120.0 KiB"
    assert ("model", "dtype", "changed", "int8", "float32") in rows(*files)


def test_the_screen_leads_with_costs(cli):
    files = FIXTURES / "executorch/conv.pte", FIXTURES / "executorch/partial.pte"
    (old,), (new,) = (modelindex.inspect(file).graphs for file in files)
    assert f"\nforward: MACs {old.macs:,} to {new.macs:,}\n" in cli("diff", *files, exit=1).stdout
    assert ("graph", "forward macs", "changed", str(old.macs), str(new.macs)) in rows(*files)


def test_renamed_tensors_are_only_counted(place, cli):
    before, after = ({f"{prefix}{n}": 4 for n in range(30)} for prefix in ("old", "new"))
    files = place("a.pkl", arrays(**before)), place("b.pkl", arrays(**after, wide=5))
    short = cli("diff", *files, exit=1).stdout
    assert "30 renamed" in short and "wide" in short and "old1" not in short
    assert "old29" in cli("diff", *files, "--all", exit=1).stdout
