"""`fix` makes a model better or says that it did not, and `probe` compares quantized models."""

import json
import zipfile

import modelindex
import numpy as np
import pytest
from modelindex import Feed, FrameworkError
from modelindex.frameworks.probe.values import NamedArray, compare_quantized

frameworks = pytest.mark.frameworks
ROWS = Feed(shapes={"input": [2, 128]})
IMAGE = Feed(shapes={"input": [1, 32, 4, 4]})


@pytest.fixture
def models(fresh_fixtures, framework_python, monkeypatch):
    monkeypatch.setenv("MODELINDEX_PYTHON", framework_python)
    return fresh_fixtures("repairable")


def rules(findings):
    return [each.rule for each in findings]


@frameworks
@pytest.mark.parametrize(
    ("name", "options", "gone", "greatest_ratio"),
    [
        ("int8.ptl", {"inputs": ROWS}, ["unoptimized"], 1.1),
        ("int8_x86.ptl", {"inputs": ROWS}, ["duplicate-weights"], 0.6),
        ("prepacked.ptl", {"inputs": IMAGE, "bytecode": 7}, [], 1.1),
        ("bundled.ptl", {}, ["bundled-inputs"], 0.6),
        ("flatbuffer.ptl", {}, ["bundled-inputs", "unoptimized"], 0.6),
        ("copied.pt", {"inputs": Feed(shapes={"input": [1, 64]}), "deduplicate": True}, ["duplicate-weights"], 0.5),
    ],
)
def test_the_copy_is_no_larger(models, tmp_path, name, options, gone, greatest_ratio):
    done = modelindex.fix(models / name, tmp_path / name, **options)
    sizes = tuple((folder / name).stat().st_size for folder in (models, tmp_path))
    assert (done.old_size_bytes, done.new_size_bytes) == sizes and sizes[1] < sizes[0] * greatest_ratio
    assert rules(done.gone) == gone and not {"duplicate-weights", "bundled-inputs"} & set(rules(done.remaining))
    assert "forward: output" in [each.name for each in done.comparisons]
    if name != "flatbuffer.ptl":
        with zipfile.ZipFile(tmp_path / name) as archive:
            weights = archive.read(max(archive.infolist(), key=lambda member: member.file_size))
        assert (tmp_path / name).read_bytes().index(weights) % 64 == 0


@frameworks
def test_a_copy_that_is_worse_is_called_so(cli, models, tmp_path):
    """Bytecode 4 reads its constants from a folder of its own."""
    options = "--bytecode", 4, "--shape", "input=1,32,4,4"
    report = cli("fix", models / "prepacked.ptl", "-o", tmp_path / "out.ptl", *options).stdout
    assert "new       duplicate-weights" in report and "worse     the new model is 3" in report
    assert "\nsize      " in report and "finds nothing" not in report


@frameworks
def test_the_pass_that_changes_the_outputs_is_left_out(models, tmp_path):
    done = modelindex.fix(models / "batch.pt", tmp_path / "out.ptl", optimize=True, lite=True, inputs=IMAGE)
    assert done.steps[0].startswith("ran optimize_for_mobile without CONV_BN_FUSION, as")
    assert "prepacked::conv2d_clamp_run" in [each.name for each in modelindex.inspect(done.files[0]).operators]
    assert "training-mode" in rules(done.remaining)


@frameworks
def test_batch_norm_is_folded_where_the_optimizer_folds_it_wrongly(models, tmp_path):
    done = modelindex.fix(models / "no_bias.pt", tmp_path / "out.ptl", optimize=True, lite=True, inputs=IMAGE)
    assert done.steps[0].startswith("ran torch.jit.freeze") and not done.remaining
    assert [each.name for each in modelindex.inspect(done.files[0]).operators] == ["prepacked::conv2d_clamp_run"]


@frameworks
def test_a_copy_that_differs_whatever_is_left_out_is_not_written(models, tmp_path):
    (tmp_path / "out.pt").write_text("earlier")
    with pytest.raises(FrameworkError, match=r"nothing was written: .* differs"):
        modelindex.fix(models / "address.pt", tmp_path / "out.pt", optimize=True, inputs=ROWS, force=True)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.pt", "earlier")]


@frameworks
def test_what_qnnpack_lacks_runs_in_the_hosts_engine(models):
    assert modelindex.probe(models / "float16.ptl", against=models / "float.pt", feed=ROWS, tolerance=0.01).agrees


@frameworks
@pytest.mark.parametrize(
    ("other", "options", "exit"),
    [("int8.ptl", [], 0), ("other_int8.ptl", [], 1), ("int8.ptl", ["--tolerance", 1e-4], 1)],
)
def test_against_a_quantized_model(cli, models, other, options, exit):
    options = *options, "--shape", "input=8,128", "--feed", "random", "--format", "json"
    output = json.loads(cli("probe", models / "float.pt", "--against", models / other, *options, exit=exit).stdout)[-1]
    assert output["relative_error"] > 1e-4
    assert ((output["cosine"] or 0) > 0.99 and output["top_k_agreement"] == 1) == (exit == 0)


SCORES = np.arange(-10.0, 10)


@pytest.mark.parametrize(
    ("one", "other", "agrees"),
    [
        (SCORES, SCORES + np.resize([0.6, -0.6], 20), True),
        (SCORES, np.minimum(SCORES, 8), True),
        (np.append(SCORES, -np.inf), np.append(SCORES + 0.1, -np.inf), True),
        (SCORES * 0, SCORES * 0, True),
        (SCORES, SCORES * 2, False),
        (SCORES, SCORES * 0, False),
        (SCORES + 1000, 1000 - SCORES, False),
        (SCORES, np.where(SCORES, SCORES, np.nan), False),
        (SCORES, SCORES[1:], False),
        (np.array([500, 900]), np.array([500, 901]), False),
    ],
    ids=["noise", "tie", "mask", "zeros", "scaled", "dead", "reversed", "nan", "shape", "labels"],
)
def test_quantized_values(one, other, agrees):
    assert compare_quantized(*(NamedArray("y", each.dtype.name, each) for each in (one, other))).agrees is agrees
