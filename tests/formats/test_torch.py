"""`inspect` against what torch's own loaders say about the same files."""

import json
from pathlib import Path

import modelindex
import pytest

FIXTURES = Path(__file__).parents[1] / "fixtures"


def answers_in(folder):
    return json.loads((folder / "answers.json").read_text())


def by_name(tensors):
    return sorted(tensors, key=lambda tensor: tensor["name"])


def assert_agrees(path, answer):
    model = modelindex.inspect(path)
    assert (model.status, model.error) == ("ok", None)

    def noted(key):
        return sorted(row.value for row in model.metadata if row.key == key)

    found = {
        "format": model.format,
        "format_version": model.format_version,
        "bytecode_version": model.bytecode_version,
        "mobile_optimized": model.mobile_optimized,
        "parameter_count": model.parameter_count,
        "weight_bytes": model.weight_bytes,
        "prepacked": noted("prepacked") == ["true"],
        "extra_files": noted("extra_file"),
        "graphs": sorted(graph.name for graph in model.graphs),
        "operators": sorted({operator.name for operator in model.operators}),
        "imports": sorted({row.name for row in model.imports}),
        "tensors": by_name({"name": row.name, "dtype": row.dtype, "shape": row.shape} for row in model.tensors),
    }
    assert {key: found[key] for key in answer} == answer | {"tensors": by_name(answer["tensors"])}
    assert model.tensor_count == len(answer["tensors"])


@pytest.mark.parametrize(
    ("path", "answer"),
    [
        pytest.param(folder / name, answer, id=name)
        for folder in [FIXTURES / "torch"]
        for name, answer in answers_in(folder).items()
    ],
)
def test_agrees_with_torch(path, answer):
    assert_agrees(path, answer)


@pytest.mark.frameworks
@pytest.mark.parametrize("name", answers_in(FIXTURES / "torch"))
def test_agrees_with_torch_on_fresh_files(fresh_fixtures, name):
    folder = fresh_fixtures("torch")
    assert_agrees(folder / name, answers_in(folder)[name])
