"""The rules about what an export should not hold, and the facts of size and cost behind them."""

import json
from collections import Counter, defaultdict

import modelindex
import pytest
from fleets import FIXTURES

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
