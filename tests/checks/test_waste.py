"""The rules about what an export should not hold, and the facts of size and cost behind them."""

import json
import zipfile
from collections import Counter, defaultdict

import modelindex
import numpy as np
import pytest
from fleets import FIXTURES
from modelindex._native import Source
from modelindex.formats.analysis import weights
from modelindex.schema import Tensor
from modelindex.warehouse.queries import run_query

RULES = {
    "training-mode", "fake-quantization", "unfolded-batch-norm", "duplicate-weights", "unused-weights",
    "bundled-inputs", "fragmented",
}  # fmt: skip


def sections(model):
    return {section.kind: section.size_bytes for section in model.sections}


def test_the_sections_of_every_file_add_up_to_it(sql):
    modelindex.crawl(FIXTURES)
    totals = "SELECT path, sum(size_bytes) AS size_bytes FROM sections GROUP BY path"
    assert sql(f"SELECT path FROM artifacts ANTI JOIN ({totals}) USING (path, size_bytes) WHERE size_bytes > 0") == []
    assert sql("SELECT path FROM metadata WHERE key = 'not_analyzed'") == []


@pytest.mark.parametrize("name", ["executorch/portable.pte", "executorch/conv.pte", "torch/lite.ptl"])
def test_sections_tell_weights_from_the_graph(name):
    model = modelindex.inspect(FIXTURES / name)
    assert sections(model)["weights"] == model.weight_bytes
    assert sections(model)["graph"] > 0


def test_a_paddle_program_holds_none_of_its_weights():
    model = modelindex.inspect(FIXTURES / "paddle/cnn/model.pdmodel")
    assert sections(model) == {"graph": model.size_bytes}


@pytest.mark.parametrize("name", ["portable.pte", "portable.etrecord", "external_xnnpack.pte"])
def test_each_row_of_the_input_meets_each_weight_of_a_linear_layer(name):
    model = modelindex.inspect(FIXTURES / "executorch" / name)
    (graph,) = (graph for graph in model.graphs if graph.macs is not None)
    rows = next(port.shape[0] for port in model.ports if port.direction == "input")
    assert graph.macs == rows * sum(tensor.numel for tensor in model.tensors if len(tensor.shape) == 2) > 0
    assert graph.delegated_macs == (graph.macs if "xnnpack" in name else 0)


def test_batch_norm_after_a_convolution_is_found_with_its_module():
    (row,) = modelindex.inspect(FIXTURES / "torch/lite.ptl").waste
    assert (row.kind, row.name, row.calls, row.source) == ("unfolded-batch-norm", "aten::batch_norm", 1, "bn")


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize("shape", [(96, 96), (70, 300), (300, 70)])
def test_a_weight_is_a_copy_only_if_every_element_agrees(shape, dtype, monkeypatch):
    monkeypatch.setattr(weights, "_BAND_BYTES", 1000)
    first = np.random.default_rng(0).uniform(-100, 100, shape).astype(dtype)
    near, other = first.copy(), first.copy()
    near[5, 7] += 1
    other[-2, -3] += 1
    arrays = {"first": first, "near": near, "near_transposed": other.T, "copy": first, "transposed": first.T}
    tensors = [Tensor(name, dtype, list(array.shape)) for name, array in arrays.items()]
    found = weights.wasted(tensors, lambda: set(arrays), lambda tensor: Source(arrays[tensor.name].tobytes()))
    assert [(row.name, row.cause) for row in found] == [("copy", "first"), ("transposed", "first")]


def test_zeroed_matrices_are_stepped_over():
    reads = []

    def zeros(offset, size):
        reads.append(offset)
        return bytes(size)

    tensors = [Tensor(name, "float32", [1024, 1024]) for name in "ab"]
    assert list(weights.wasted(tensors, lambda: set("ab"), lambda _: Source.from_callback(4 << 20, zeros))) == []
    assert 0 < len(reads) <= 3 * len(tensors)


def test_a_few_operators_between_delegate_calls_are_no_waste(sql):
    modelindex.crawl(FIXTURES / "executorch")
    assert sql("FROM waste WHERE kind = 'fragmented'")
    assert "fragmented" not in {kind for _, _, kind, *_ in run_query(modelindex.connect(), "waste", {}).fetchall()}


def test_a_model_that_could_not_be_searched_is_not_passed_in_silence(tmp_path):
    whole, stripped = FIXTURES / "torch/lite.ptl", tmp_path / "stripped.ptl"
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(stripped, "w") as target:
        for name in source.namelist():
            if "/code/" not in name:
                target.writestr(name, source.read(name))
    findings = modelindex.check([whole, stripped], rules="unanalyzed").findings
    assert [(it.path, it.severity) for it in findings] == [(str(stripped), "note")]


@pytest.mark.frameworks
def test_real_architectures_get_the_right_findings(fresh_fixtures, sql):
    folder = fresh_fixtures("waste")
    answers = {str(folder / name): answer for name, answer in json.loads((folder / "answers.json").read_text()).items()}
    modelindex.crawl(folder)
    found = defaultdict(dict)
    for finding in modelindex.check().findings:
        if finding.rule in RULES:
            found[finding.path][finding.rule] = finding
    assert {path: sorted(found[path]) for path in answers} == {path: it["faults"] for path, it in answers.items()}
    assert Counter(rule for rules in found.values() for rule in rules).keys() == RULES

    severities = {
        name: found[str(folder / "resnet" / name)]["training-mode"].severity
        for name in ("training.pt", "training_scripted.pt")
    }
    assert severities == {"training.pt": "error", "training_scripted.pt": "warning"}
    assert "make_waste.py:" in found[str(folder / "resnet/training.pt2")]["training-mode"].message
    assert "5.0 KiB" in found[str(folder / "vit/spare.pt2")]["unused-weights"].message

    counted = dict(sql(r"SELECT path, macs FROM graphs WHERE regexp_matches(path, 'clean\.(pt2|onnx|pte)$')"))
    assert counted == {path: answers[path]["macs"] for path in counted}
    assert len(counted) == 9
