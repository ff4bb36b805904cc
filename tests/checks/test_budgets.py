"""Budgets, and the finding of a model that lost its quantization."""

import os
import pickle
import shutil
from itertools import count
from pathlib import Path

import modelindex
import numpy as np
import pytest
from checking import FIXTURES, copy, found, write
from modelindex.checks.budgets import Budgets

pytestmark = pytest.mark.usefixtures("in_tmp_path")
MODEL = Path("models/net.pkl")
WIDENED = [("net.pkl", "warning", "precision")]
_times = count(1_000_000)


def budget(keys):
    write(Path("modelindex.toml"), f'[[targets]]\npaths = ["models"]\n{keys}\n')


def save(**rows):
    """A model with so many rows of weights of each type."""
    weights = {f"{dtype}.weight": np.ones((number, 100), dtype) for dtype, number in rows.items()}
    os.utime(write(MODEL, pickle.dumps(weights)), (time := next(_times), time))


def night(**rows):
    if rows:
        save(**rows)
    modelindex.crawl("models")
    return found("over-budget")


def test_losing_quantization_is_found_every_night_until_it_is_undone():
    assert night(int8=100) == []
    assert night(float32=100) == WIDENED
    assert "from int8 to float32" in modelindex.check(rules="over-budget").findings[0].message
    assert night() == WIDENED
    assert night(float32=101) == WIDENED
    assert found("over-budget", as_of=1) == []
    assert night(int8=100) == []


@pytest.mark.parametrize("between", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:300])])
def test_a_night_without_a_sound_model_hides_nothing(between):
    copy("torch/lite.ptl", Path("models/other.ptl"))
    night(int8=100)
    between(MODEL)
    assert night() == []
    assert night(float32=100) == WIDENED


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ({"int8": 47, "float32": 53}, {"float32": 100}, WIDENED),
        ({"float16": 100}, {"float32": 100}, WIDENED),
        ({"uint8": 5, "float32": 95}, {"float32": 200}, []),
        ({"float32": 100}, {"int8": 100}, []),
        ({"int8": 100}, {"int8": 400}, []),
        ({"int8": 400}, {"float32": 100}, []),
    ],
)
def test_which_replacements_are_findings(before, after, expected):
    night(**before)
    assert night(**after) == expected


def test_a_stated_precision_replaces_the_earlier_one():
    night(int8=100)
    budget('precision = "fp32"')
    assert night(float32=100) == []
    budget('precision = "float16"')
    assert night() == [("net.pkl", "error", "precision")]


@pytest.mark.parametrize("limit", ["10%", "4 kB"])
def test_growth_stays_a_finding_and_accepting_it_hides_no_more(limit):
    budget(f'max-growth = "{limit}"')
    assert night(float32=100) == night(float32=105) == []
    grown = [("net.pkl", "error", "max-growth in crawl 3")]
    assert night(float32=130) == night() == night(float32=131) == grown
    modelindex.check(baseline="known.json", write_baseline=True)
    assert found("over-budget", baseline="known.json") == []
    night(float32=200)
    assert found("over-budget", baseline="known.json") == [("net.pkl", "error", "max-growth in crawl 6")]
    assert night(float32=106) == []
    assert found("unjudged-budget") == []
    assert found("unjudged-budget", "models") == [("net.pkl", "note", "max-growth")]


def test_size_and_growth_count_the_companions_of_each_version():
    folder = copy("paddle/mlp", Path("models/net"))
    total = sum((folder / name).stat().st_size for name in ("model.pdmodel", "model.pdiparams"))
    budget(f'max-size = {total}\nmax-growth = "0%"')
    assert night() == []
    os.utime(folder / "model.pdiparams", (1, 1))
    assert night() == []
    budget(f"max-size = {total - 1}")
    assert night() == [("model.pdmodel", "error", "max-size")]


@pytest.mark.parametrize("key", ["max-macs", "max-memory", "max-delegate-calls"])
def test_a_program_may_reach_its_limit_but_not_pass_it(key):
    model = modelindex.inspect(copy("executorch/attention.pte", Path("models/net.pte")))
    shutil.copy(FIXTURES / "executorch/attention.etrecord", "models")
    (method,), (delegate,) = model.graphs, model.delegates
    cost = {"max-macs": method.macs, "max-memory": method.planned_bytes, "max-delegate-calls": delegate.calls}[key]
    budget(f"{key} = {cost}")
    assert found(["over-budget", "unjudged-budget"], "models") == []
    budget(f"{key} = {cost - 1}")
    assert found(["over-budget", "unjudged-budget"], "models") == [("net.pte", "error", key)]


@pytest.mark.parametrize("key", ["max-macs", "max-memory", "max-delegate-calls"])
def test_a_budget_that_cannot_be_judged_fails_the_check(key):
    copy("torch/lite_optimized.ptl", Path("models/net.ptl"))
    budget(f"{key} = 1000000")
    assert found("unjudged-budget", "models") == [("net.ptl", "warning", key)]


def test_packed_weights_have_no_known_precision():
    save(int32=100)
    budget('precision = "int4"')
    assert found(["over-budget", "unjudged-budget"], "models") == [("net.pkl", "warning", "precision")]


def test_the_last_scope_that_sets_a_budget_decides():
    save(float32=100)
    copy("torch/lite.ptl", Path("models/other.ptl"))
    write(Path("modelindex.toml"), 'max-size = 1\n[[targets]]\npaths = ["*.pkl"]\nmax-size = "1 MB"')
    assert found("over-budget", "models") == [("other.ptl", "error", "max-size")]


@pytest.mark.parametrize(
    ("field", "text", "number"),
    [
        ("max_size", "50MB", 50_000_000),
        ("max_size", "1.5 MiB", 1_572_864),
        ("max_size", "4.35 mb", 4_350_000),
        ("max_macs", "1.5G", 1_500_000_000),
        ("max_macs", "3e8", 300_000_000),
        ("max_macs", "1e12", 10**12),
        ("max_growth", "2.5 %", 2.5),
    ],
)
def test_quantities(field, text, number):
    assert [limit[2] for limit in Budgets(**{field: text}).limits()] == [number]


@pytest.mark.parametrize("line", ["max-growth = 0.1", 'max-size = "big"', "max-macs = -1", 'precision = "int9"'])
def test_a_limit_that_could_mean_anything_is_refused(line):
    budget(line)
    with pytest.raises(modelindex.UsageError, match=f"modelindex.toml: .*{line.split()[0]}: "):
        modelindex.check("models")
