"""`inspect` and `read_paddle_model` against what Paddle's own loaders say about the same files."""

import io
import json
import subprocess
from pathlib import Path

import modelindex
import numpy as np
import pytest
from modelindex.errors import FormatError, UsageError

FIXTURES = Path(__file__).parents[1] / "fixtures" / "paddle"
NEED_OLD_RELEASES = ("fluid/", "lite/")

LOAD_FROM_BYTES = """
import sys
from pathlib import Path
import numpy as np, paddle
from paddle import static
paddle.enable_static()
with paddle.pir_utils.OldIrGuard():
    executor = static.Executor("cpu")
    for folder in map(Path, sys.argv[1:]):
        with static.scope_guard(static.Scope()):
            program = static.deserialize_program((folder / "program").read_bytes())
            static.deserialize_persistables(program, (folder / "params").read_bytes(), executor)
            names = sorted(var.name for var in program.list_vars() if static.io.is_persistable(var))
            np.savez(folder / "loaded", *(np.array(static.global_scope().find_var(n).get_tensor()) for n in names))
"""


def answers_in(folder):
    return json.loads((folder / "answers.json").read_text())


def noted(model, key):
    return sorted(row.value for row in model.metadata if row.key == key)


def described(rows):
    return [{"name": row.name, "dtype": row.dtype, "shape": row.shape} for row in rows]


def checksum(values):
    return values.astype(np.float64).ravel() @ np.arange(1, values.size + 1)


def assert_agrees(path, answer):
    model = modelindex.inspect(path)
    assert (model.status, model.error, model.framework) == ("ok", None, "paddle")
    found = {
        "format": model.format,
        "format_version": model.format_version,
        "operators": {operator.name: operator.count for operator in model.operators},
        "inputs": described(port for port in model.ports if port.direction == "input"),
        "outputs": described(port for port in model.ports if port.direction == "output"),
        "tensors": described(sorted(model.tensors, key=lambda tensor: tensor.name)),
        "layout": "".join(noted(model, "params_layout")),
    }
    tensors = [{key: tensor[key] for key in ("name", "dtype", "shape")} for tensor in answer["tensors"]]
    assert {key: found[key] for key in answer} == answer | {"tensors": tensors}

    if model.format != "paddle_checkpoint":
        whole = modelindex.read_paddle_model(path)
        assert whole.feed_names == [port["name"] for port in found["inputs"]]
        assert whole.fetch_names == [port["name"] for port in found["outputs"]]
        sums = {name: checksum(whole.parameter(name)) for name in whole.parameter_names}
        assert sums == pytest.approx({tensor["name"]: tensor["checksum"] for tensor in answer["tensors"]})
        typed = [op.type for block in whole.program.blocks for op in block.operations]
        assert {name: typed.count(name) for name in typed} == found["operators"]


@pytest.mark.parametrize("name", answers_in(FIXTURES))
def test_agrees_with_paddle(name):
    assert_agrees(FIXTURES / name, answers_in(FIXTURES)[name])


@pytest.mark.frameworks
@pytest.mark.parametrize("name", [name for name in answers_in(FIXTURES) if not name.startswith(NEED_OLD_RELEASES)])
def test_agrees_with_paddle_on_fresh_files(fresh_fixtures, name):
    folder = fresh_fixtures("paddle")
    assert_agrees(folder / name, answers_in(folder)[name])


@pytest.mark.frameworks
def test_paddle_loads_the_bytes_of_every_layout(framework_python, tmp_path):
    models = {}
    for name in ("cnn/model.pdmodel", "mlp/model.pdmodel", "fluid/__model__", "training/ckpt.pdmodel"):
        folder = tmp_path / Path(name).parent
        folder.mkdir()
        models[folder] = model = modelindex.read_paddle_model(FIXTURES / name)
        (folder / "program").write_bytes(model.program_bytes())
        (folder / "params").write_bytes(model.params_bytes())
    subprocess.run([framework_python, "-c", LOAD_FROM_BYTES, *models], check=True)
    for folder, model in models.items():
        for name, loaded in zip(model.parameter_names, np.load(folder / "loaded.npz").values(), strict=True):
            np.testing.assert_array_equal(loaded, model.parameter(name), strict=True)


@pytest.mark.parametrize(
    ("name", "producer"), [("fluid/__model__", "1.8.5"), ("cnn/model.pdmodel", "3.3.1"), ("cnn_pir/model.json", None)]
)
def test_the_producer_is_known_only_where_the_file_says(name, producer):
    assert modelindex.inspect(FIXTURES / name).producer_version == producer


@pytest.mark.parametrize(
    ("name", "optimizer"), [("training/ckpt.pdmodel", "adam"), ("training_pir/ckpt.json", "pd_op.adam_")]
)
def test_a_training_program_names_its_optimizer_and_counts_no_state_as_parameters(name, optimizer):
    model = modelindex.inspect(FIXTURES / name)
    assert (noted(model, "program_kind"), noted(model, "optimizer_operator")) == (["training"], [optimizer])
    assert any(operator.endswith("conv2d_grad") for operator in noted(model, "backward_operator"))
    weights = [tensor for tensor in model.tensors if not tensor.optimizer_state]
    assert {tensor.name.partition("_0.")[0] for tensor in weights} == {"conv2d", "batch_norm2d", "linear"}
    assert len(weights) == 8
    assert model.parameter_count == sum(tensor.numel for tensor in weights)


def test_an_inference_model_has_no_training_operators():
    model = modelindex.inspect(FIXTURES / "cnn/model.pdmodel")
    assert noted(model, "program_kind") == ["inference"]
    assert noted(model, "backward_operator") == noted(model, "optimizer_operator") == []


def test_a_sequence_input_has_its_lod_level():
    assert noted(modelindex.inspect(FIXTURES / "fluid/__model__"), "lod_level") == ["words=1"]


@pytest.mark.parametrize(("name", "target"), [("x86.nb", "x86"), ("arm_int8.nb", "arm")])
def test_a_lite_model_names_its_target_and_optimizer(name, target):
    model = modelindex.inspect(FIXTURES / "lite" / name)
    assert (set(noted(model, "lite_target")) - {"host"}, model.producer_version) == ({target}, "v2.12")


def test_of_the_oldest_lite_encoding_only_the_header_is_read():
    data = b"\0\0" + (FIXTURES / "lite/x86.nb").read_bytes()[2:]
    model = modelindex.inspect(data)
    assert (model.status, model.format_version, model.producer_version) == ("ok", "0", "v2.12")
    assert (model.parameter_count, model.tensor_count) == (None, None)
    with pytest.raises(FormatError, match="convert the original model again"):
        modelindex.read_paddle_model(data)


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("cnn", "cnn/model.pdmodel"),
        ("cnn/model", "cnn/model.pdmodel"),
        ("cnn_pir/model", "cnn_pir/model.json"),
        ("separate", "separate/__model__"),
        ("free_names", "free_names/ranker.bin"),
        ("fluid", "fluid/__model__"),
        ("methods/net", "methods/net.json"),
    ],
)
def test_a_prefix_or_folder_stands_for_its_program(given, meant):
    assert modelindex.inspect(FIXTURES / given).path == str(FIXTURES / meant)
    assert modelindex.read_paddle_model(FIXTURES / given).program_bytes() == (FIXTURES / meant).read_bytes()


def test_a_folder_of_several_models_lists_them():
    with pytest.raises(UsageError, match=r"net\.encode\.json, net\.json"):
        modelindex.read_paddle_model(FIXTURES / "methods")


@pytest.mark.parametrize("name", ["checkpoints", "checkpoints/net.pdparams", "answers.json"])
def test_what_is_no_program_is_named(name):
    with pytest.raises(FormatError, match=r"no Paddle program|is a folder: name a model file"):
        modelindex.read_paddle_model(FIXTURES / name)


@pytest.mark.parametrize("name", ["mlp/model.pdmodel", "mlp_pir/model.json"])
@pytest.mark.parametrize("wrap", [bytes, io.BytesIO])
def test_a_model_is_read_from_memory(name, wrap):
    program, params = (FIXTURES / name).read_bytes(), (FIXTURES / name).with_suffix(".pdiparams").read_bytes()
    assert modelindex.read_paddle_model(wrap(program), wrap(params)).params_bytes() == params

    alone = modelindex.read_paddle_model(wrap(program))
    assert alone.feed_names == ["x", "ids"]
    with pytest.raises(UsageError, match="without its weights"):
        alone.parameter("linear_0.w_0")


@pytest.mark.parametrize("name", ["separate/__model__", "training/ckpt.pdmodel", "methods/net.json"])
def test_the_parameters_of_any_layout_become_one_combined_file(name):
    model = modelindex.read_paddle_model(FIXTURES / name)
    again = modelindex.read_paddle_model(model.program_bytes(), model.params_bytes())
    for key in model.parameter_names:
        np.testing.assert_array_equal(again.parameter(key), model.parameter(key), strict=True)


def test_an_unknown_parameter_lists_the_known_ones():
    with pytest.raises(UsageError, match=r"conv2d_0\.w_0"):
        modelindex.read_paddle_model(FIXTURES / "cnn").parameter("weight")


@pytest.mark.parametrize(
    ("name", "loop", "inner"), [("control_flow", "while", "selu"), ("control_flow_pir", "pd_op.while", "pd_op.selu")]
)
def test_a_loop_leads_to_its_body(name, loop, inner):
    blocks = modelindex.read_paddle_model(FIXTURES / name).program.blocks
    ((body,),) = (op.blocks for op in blocks[0].operations if op.type == loop)
    assert inner in [op.type for op in blocks[body].operations]


@pytest.mark.parametrize("name", ["cnn", "cnn_pir", "lite/x86.nb"])
def test_operations_have_their_attributes_and_operands(name):
    main = modelindex.read_paddle_model(FIXTURES / name).program.blocks[0]
    conv = next(op for op in main.operations if op.type.endswith("conv2d"))
    assert (conv.attributes["strides"], conv.attributes["groups"]) == ([1, 1], 1)
    assert [-1, 3, 8, 8] in [main.variables[key].shape for keys in conv.inputs.values() for key in keys]


def test_an_attribute_that_is_not_utf8_is_escaped():
    program = (Path(__file__).parents[1] / "fixtures/paddle/lite/x86/model").read_bytes()
    model = modelindex.inspect(program.replace(b"/def/2/", b"/def/\xd7/"))
    assert r"\xd7" in noted(model, "lite_target")
