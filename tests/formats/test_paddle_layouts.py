"""Which files make a Paddle model, and what is said when they do not fit."""

import contextlib
import pickle
import shutil
from pathlib import Path

import modelindex
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from modelindex._native import Source
from modelindex.errors import DamagedError, ModelIndexError
from modelindex.formats.paddle.stream import encode_record
from modelindex.stubs import Array

FIXTURES = Path(__file__).parents[1] / "fixtures" / "paddle"
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 1972\n"


@pytest.fixture
def models(tmp_path):
    return shutil.copytree(FIXTURES, tmp_path / "models")


@pytest.fixture
def crawl(tmp_path):
    """Crawl a folder again, and give each model's status and companions."""

    def run(folder):
        modelindex.crawl([folder], warehouse=tmp_path / "warehouse")
        with modelindex.connect(tmp_path / "warehouse") as db:
            companions = db.sql("SELECT artifact, path FROM files WHERE artifact IS NOT NULL").fetchall()
            return {
                Path(path).name: (status, sorted(Path(file).name for owner, file in companions if owner == path))
                for path, status in db.sql("SELECT path, status FROM artifacts").fetchall()
            }

    return run


def rewrite(change):
    return lambda path: path.write_bytes(change(path.read_bytes()))


def replace_with(name):
    return lambda path: shutil.copy(FIXTURES / name, path)


def assert_damaged(path, cause):
    model = modelindex.inspect(path)
    assert model.status == "damaged"
    assert cause in model.error
    with pytest.raises(DamagedError):
        modelindex.read_paddle_model(path)
    return model


@pytest.mark.parametrize("program", ["cnn/model.pdmodel", "cnn_pir/model.json"])
@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (Path.unlink, "model.pdiparams is missing"),
        (rewrite(lambda data: b""), "holds 0 tensors, but the program needs 8"),
        (rewrite(lambda data: data[:-1]), "is truncated"),
        (rewrite(lambda data: data[:10]), "is truncated"),
        (rewrite(lambda data: data + b"\0"), "after the 8 tensors"),
        (rewrite(lambda data: bytes(len(data))), "is corrupt"),
        (rewrite(lambda data: data[:21] + b"\x02" + data[22:]), "as int32"),
        (rewrite(lambda data: LFS_POINTER), "git lfs pull"),
        (replace_with("mlp/model.pdiparams"), "does not fit the program"),
        (replace_with("checkpoints/net.pdparams"), "no Paddle weights file"),
    ],
)
def test_harmed_weights_are_named_and_the_program_is_still_described(models, program, harm, cause):
    harm((models / program).with_suffix(".pdiparams"))
    model = assert_damaged(models / program, cause)
    assert (len(model.tensors), len(model.ports)) == (8, 2)


@pytest.mark.parametrize(
    ("program", "victim", "harm", "cause"),
    [
        ("separate/__model__", "tower/bool", Path.unlink, "missing, 1 of 5: tower/bool"),
        ("separate/__model__", "tower/int64", rewrite(lambda data: data[:-1]), "tower/int64 is truncated"),
        ("separate_pir/__model__.json", "linear_0.w_0", Path.unlink, "linear_0.w_0"),
        ("model_params/model", "params", Path.unlink, "the weights are missing"),
        ("free_names/ranker.bin", "values.dat", rewrite(lambda data: data[:-1]), "the weights are missing"),
        ("methods/net.json", "net.pdiparams", rewrite(lambda data: data[:-1]), "net.pdiparams"),
        ("training/ckpt.pdmodel", "ckpt.pdopt", Path.unlink, "the .pdopt file is missing"),
        ("training_pir/ckpt.json", "ckpt.pdparams", Path.unlink, "the .pdparams file is missing"),
        ("training/ckpt.pdmodel", "ckpt.pdparams", rewrite(lambda data: data[:-30]), "ckpt.pdparams cannot be read"),
        ("cnn/model.pdmodel", "model.pdmodel", rewrite(lambda data: data[:2000]), "truncated"),
        ("cnn_pir/model.json", "model.json", rewrite(lambda data: data[:2000]), "truncated"),
        ("lite/x86.nb", "x86.nb", rewrite(lambda data: data[:-9]), "truncated"),
        ("lite/x86.nb", "x86.nb", rewrite(lambda data: data[:2000]), "truncated"),
    ],
)
def test_harm_to_any_layout_is_named(models, program, victim, harm, cause):
    harm((models / program).parent / victim)
    assert_damaged(models / program, cause)


def test_integers_for_floats_fit_only_a_program_that_was_quantized(models):
    program = models / "lite/arm_int8/model"
    assert modelindex.inspect(program).status == "ok"
    program.write_bytes(program.read_bytes().replace(b"quantize_weight_bits", b"some_other_attribute"))
    assert_damaged(program, "as int8")


@pytest.mark.parametrize(
    ("name", "shape", "status"),
    [("arm_int8", (1, -1), "ok"), ("arm_int8", (2, -1), "damaged"), ("x86", (1, -1), "damaged")],
)
def test_only_a_quantized_program_takes_a_vector_stored_as_one_row(models, name, shape, status):
    model = modelindex.read_paddle_model(models / "lite" / name)
    arrays = {key: model.parameter(key) for key in model.parameter_names}
    arrays["batch_norm2d_0.b_0"] = arrays["batch_norm2d_0.b_0"].reshape(shape)
    stored = (Array("ndarray", str(a.dtype), a.shape, data=Source(a.tobytes())) for a in arrays.values())
    (models / "lite" / name / "params").write_bytes(b"".join(map(encode_record, stored)))
    assert modelindex.inspect(models / "lite" / name).status == status


def test_an_array_that_was_pickled_in_pieces_is_joined(models):
    """Below protocol 4, Paddle saves an array of over 1 GiB this way."""
    path = models / "training/ckpt.pdparams"
    state = pickle.loads(path.read_bytes())
    whole = state.pop("linear_0.w_0")
    pieces = {"linear_0.w_0@@.0": whole.ravel()[:7], "linear_0.w_0@@.1": whole.ravel()[7:]}
    state["UnpackBigParamInfor@@"] = {"linear_0.w_0": {"OriginShape": whole.shape, "slices": list(pieces)}}
    path.write_bytes(pickle.dumps(state | pieces, 2))
    assert (modelindex.read_paddle_model(models / "training").parameter("linear_0.w_0") == whole).all()
    path.write_bytes(pickle.dumps(state, 2))
    assert_damaged(models / "training", "stored in pieces")


def test_a_training_program_saved_alone_is_whole(models):
    for name in ("ckpt.pdparams", "ckpt.pdopt"):
        (models / "training" / name).unlink()
    assert modelindex.inspect(models / "training/ckpt.pdmodel").status == "ok"


def test_a_training_program_takes_no_blame_for_the_inference_model_beside_it(models, crawl):
    found = crawl(models / "fluid")
    assert (found["main_program"], len(found["__model__"][1])) == (("ok", []), 5)


def test_a_model_does_not_borrow_the_weights_of_its_twin(models):
    shutil.copy(models / "cnn/model.pdmodel", models / "cnn/twin.pdmodel")
    assert_damaged(models / "cnn/twin.pdmodel", "twin.pdiparams is missing")


def test_a_freely_named_model_is_not_held_against_the_variable_files_of_another(models):
    shutil.copy(models / "separate_pir/linear_0.b_0", models / "free_names")
    assert modelindex.inspect(models / "free_names/ranker.bin").status == "ok"


def test_a_variable_name_does_not_lead_out_of_the_folder(models):
    program = models / "separate/__model__"
    program.write_bytes(program.read_bytes().replace(b"tower/", b"../to/"))
    (models / "separate/tower").rename(models / "to")
    assert modelindex.inspect(program).file_layout == "program_only"


def test_json_saved_again_by_an_editor_reads_the_same(models):
    path = models / "cnn_pir/model.json"
    before = modelindex.inspect(path)
    path.write_text(path.read_text().replace(",", ",\r\n") + "\r\n", encoding="utf-8-sig")
    after = modelindex.inspect(path)
    assert (after.status, after.operators, after.tensors) == ("ok", before.operators, before.tensors)


def test_the_imports_of_the_info_pickle_are_the_models(models, crawl):
    (models / "cnn/model.pdiparams.info").write_bytes(pickle.dumps({"linear_0.w_0": shutil.rmtree}, 2))
    imports = modelindex.inspect(models / "cnn/model.pdmodel").imports
    assert [(row.member, row.name) for row in imports] == [("model.pdiparams.info", "shutil.rmtree")]
    assert crawl(models / "cnn") == {"model.pdmodel": ("ok", ["model.pdiparams", "model.pdiparams.info"])}


@pytest.mark.parametrize(
    ("program", "companion"),
    [
        ("cnn/model.pdmodel", "model.pdiparams"),
        ("separate/__model__", "tower/float16"),
        ("free_names/ranker.bin", "values.dat"),
        ("training_pir/ckpt.json", "ckpt.pdopt"),
    ],
)
def test_a_companion_that_changes_goes_or_appears_has_the_model_read_again(models, crawl, program, companion):
    folder, name = (models / program).parent, Path(program).name
    path = folder / companion
    whole, first = path.read_bytes(), crawl(folder)
    assert first[name][0] == "ok"
    assert path.name in first[name][1]

    path.write_bytes(whole[:-3])
    assert crawl(folder)[name][0] == "damaged"
    path.write_bytes(whole)
    assert crawl(folder) == first
    path.unlink()
    assert crawl(folder)[name][0] == "damaged"
    path.write_bytes(whole)
    assert crawl(folder) == first


def test_the_pickles_of_a_training_program_are_companions_and_models(models, crawl):
    found = crawl(models / "training")
    assert found == {
        "ckpt.pdmodel": ("ok", ["ckpt.pdopt", "ckpt.pdparams"]),
        "ckpt.pdopt": ("ok", []),
        "ckpt.pdparams": ("ok", []),
    }


@pytest.mark.parametrize("name", ["control_flow/model.pdmodel", "control_flow_pir/model.json", "lite/arm_int8.nb"])
@settings(max_examples=150, deadline=None)
@given(edits=st.lists(st.tuples(st.floats(0, 1, exclude_max=True), st.integers(0, 255)), min_size=1, max_size=3))
def test_corrupt_programs_raise_only_our_errors(name, edits):
    data = bytearray((FIXTURES / name).read_bytes())
    for where, byte in edits:
        data[int(where * len(data))] = byte
    with contextlib.suppress(ModelIndexError):
        assert modelindex.read_paddle_model(bytes(data)).program.blocks
