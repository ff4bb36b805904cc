"""`probe`, against what eager torch, Paddle's executor and numpy compute."""

import json
import math

import modelindex
import numpy as np
import pytest
from checking import FIXTURES
from modelindex import Environment, Feed, FrameworkError

frameworks = pytest.mark.frameworks


def rows(done):
    return json.loads(done.stdout)


def expected(runnable, name):
    return pytest.approx(np.load(runnable / "expected.npz")[name], abs=1e-5)


def test_listing_a_paddle_program_needs_no_framework(cli):
    listed = rows(cli("probe", FIXTURES / "paddle/cnn_pir", "--list", "--format", "json"))
    assert listed[0] == {
        "name": "image",
        "operator": "input",
        "dtype": "float32",
        "shape": [-1, 3, 8, 8],
        "output": False,
    }
    assert (listed[1]["name"][0], listed[1]["operator"]) == ("%", "pd_op.conv2d")
    assert [row["name"] for row in listed if row["output"]] == ["fetch_name_0"]
    assert sum(row["operator"] == "pd_op.batch_norm_" for row in listed) == 1  # of its six results


def test_a_training_programs_inputs_are_what_nothing_writes():
    listed = modelindex.list_variables(FIXTURES / "paddle/training/ckpt.pdmodel")
    assert [each.name for each in listed if each.operator == "input"] == ["image"]


@pytest.mark.parametrize(
    ("fixture", "message"), [("torch/state_dict.pt", "no graph"), ("paddle/lite/x86.nb", "no loader")]
)
def test_what_cannot_run(cli, fixture, message):
    assert message in cli("probe", FIXTURES / fixture, exit=2).stderr


@frameworks
@pytest.mark.parametrize("generation", ["protobuf", "pir"])
def test_a_paddle_intermediate(cli, runnable, tmp_path, generation):
    (hidden,) = (
        each.name for each in modelindex.list_variables(runnable / generation) if each.operator.endswith("elu")
    )
    options = "--var", hidden, "--batch-size", 2, "--save", tmp_path, "--format", "json"
    (row,) = rows(cli("probe", runnable / generation, *options))
    saved = np.load(tmp_path / f"values/{hidden}.npy")
    assert saved == expected(runnable, f"{generation}_hidden")
    assert (row["name"], row["dtype"], row["shape"], row["max"]) == (hidden, "float32", [2, 3], saved.max())
    assert (np.load(tmp_path / "feeds/x.npy") == np.ones([2, 4])).all()


@frameworks
def test_a_1x_folder_with_sequences(runnable):
    model, words = FIXTURES / "paddle/fluid", [[3], [1], [4], [1], [5]]
    found = modelindex.probe(model, "*", feed=Feed({"words": words, "words.lod": [2, 3]}))
    values = {value.name: value.array for value in found.values}
    table = modelindex.read_paddle_model(model).parameter("embedding_0.w_0")
    assert (values["embedding_0.tmp_0"] == table[np.ravel(words)]).all()
    states = values["gru_0.tmp_0"]
    assert (values["sequence_pool_0.tmp_0"] == [states[:2].max(0), states[2:].max(0)]).all()
    assert found.first_nonfinite is None


@frameworks
@pytest.mark.parametrize("name", ["steps.pt", "steps.pt2"])
def test_torch_node_by_node_marks_the_first_infinity(runnable, name):
    found = modelindex.probe(runnable / name, "*", feed=Feed(shapes={"x": [3, 4]}))
    assert "linear" in found.values[1].operator and "log" in found.first_nonfinite.operator
    assert found.values[1].array == expected(runnable, "linear")  # as it was before relu_
    assert found.values[-1].array == expected(runnable, "steps")


@frameworks
def test_a_method_with_integer_and_default_arguments_and_nested_results(cli, runnable):
    options = "--method", "lookup", "--shape", "ids=2", "--dtype", "ids=int64", "--format", "json"
    found, count = rows(cli("probe", runnable / "service.pt", *options))
    assert (found["name"], count["name"], count["sum"]) == ("output.rows.0", "output.count.0", 2)
    assert np.array([found["first"]] * 2) == expected(runnable, "rows")


@frameworks
def test_a_lite_model_on_its_bundled_input(runnable):
    (output,) = modelindex.probe(runnable / "bundled.ptl", feed=Feed("recorded")).values
    assert output.array == expected(runnable, "bundled")


@frameworks
def test_against_finds_where_two_models_part(cli, runnable):
    options = "--against", runnable / "steeper.pt2", "--feed", "random", "--batch-size", 50, "--format", "json"
    parting, output = rows(cli("probe", runnable / "steps.pt2", *options, exit=1))
    assert (parting["name"], parting["first_parting"], output["name"]) == ("mul", True, "sigmoid")
    assert parting["relative_error"] == pytest.approx(0.5)  # a slope of 3 for one of 2
    assert 0 < output["max_error"] < math.inf


@frameworks
def test_against_another_format_that_declares_the_shapes(cli, runnable):
    assert "The outputs agree" in cli("probe", runnable / "steps.pt", "--against", runnable / "steps.pt2").stdout


@frameworks
def test_a_record_is_held_against_its_reference_outputs(runnable):
    path = FIXTURES / "executorch/portable.etrecord"
    found, record = modelindex.probe(path, "*"), modelindex.read_etrecord(path)
    assert [value.operator for value in found.values[1:]] == [
        n.operator for n in record.edge_dialect_program.graph.nodes
    ]
    assert (found.feeds[0].array == record.representative_inputs[0]).all()
    assert found.values[-1].array == pytest.approx(record.reference_outputs["forward"][0][0], abs=1e-6)
    assert [each.agrees for each in found.outputs] == [True]


@frameworks
def test_a_delegated_program_agrees_with_its_record(runtime_python):
    record, program = FIXTURES / "executorch/partial.etrecord", FIXTURES / "executorch/partial.pte"
    found = modelindex.probe(record, against=program, environment=Environment(runtime_python))
    assert [each.agrees for each in found.outputs] == [True, True]


@frameworks
def test_a_bundled_program_is_held_against_its_test_case(cli, runtime_python):
    done = cli("probe", FIXTURES / "executorch/portable.bpte", "--python", runtime_python)
    assert "output.0 agrees with the reference output" in done.stdout


@frameworks
def test_a_frameworks_error_is_one_line(runnable):
    with pytest.raises(FrameworkError, match=r"^torch [\d.]+ failed on .*steps.pt: mat1 and mat2 shapes .*\)$"):
        modelindex.probe(runnable / "steps.pt", feed=Feed(shapes={"x": [1, 5]}))
