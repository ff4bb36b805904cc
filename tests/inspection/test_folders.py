"""`inspect` and `diff` of a model that is a folder."""

import shutil
from pathlib import Path

import modelindex
import pytest

MODELS = Path(__file__).parents[1] / "fixtures/models"


@pytest.mark.parametrize("name", ["sharded", "formats", "pipeline", "adapter", "run/checkpoint-2", "sentences"])
def test_a_folder_is_one_model_with_the_tensors_that_a_loader_takes(name, sql):
    modelindex.crawl(MODELS / name)
    model = modelindex.inspect(MODELS / name)
    facts = model.path, model.status, model.parameter_count, model.size_bytes
    assert [facts] == sql("SELECT model, status, parameter_count, size_bytes FROM models")
    assert sum(tensor.numel for tensor in model.tensors if tensor.role == "parameter") == model.parameter_count
    assert len({tensor.name for tensor in model.tensors}) == model.tensor_count


def test_a_folder_without_a_shard_fails(tmp_path, cli):
    folder = shutil.copytree(MODELS / "sharded", tmp_path / "m")
    (folder / "model-00002-of-00003.safetensors").unlink()
    assert "model-00002-of-00003.safetensors" in cli("inspect", folder, exit=1).stdout


def test_a_folder_of_several_models_names_them():
    with pytest.raises(modelindex.FormatError, match=r"3 models: name one of ema\.pth"):
        modelindex.inspect(MODELS / "loose")


def test_a_folder_in_an_archive(tmp_path):
    archive = shutil.make_archive(tmp_path / "all", "zip", MODELS, "sharded")
    assert modelindex.inspect(f"{archive}!/sharded").tensors == modelindex.inspect(MODELS / "sharded").tensors


def test_a_repository_in_a_hub_cache_stands_for_its_one_revision(tmp_path):
    repository = tmp_path / "models--example--tiny"
    revision = shutil.copytree(MODELS / "sharded", repository / "snapshots/abc")
    assert modelindex.inspect(repository) == modelindex.inspect(revision)
    shutil.copytree(revision, repository / "snapshots/def")
    with pytest.raises(modelindex.FormatError, match="2 models: name one of snapshots/abc, snapshots/def"):
        modelindex.inspect(repository)


def test_diff_of_two_checkpoints_names_the_tensors_that_were_trained(tmp_path, cli):
    folder = MODELS / "run/checkpoint-2"
    later = shutil.copytree(folder, tmp_path / "checkpoint-3")
    (later / "trainer_state.json").write_text('{"global_step": 3}')
    assert "weights" not in {it.aspect for it in modelindex.diff(folder, later).differences}
    weights = later / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1] + b" ")
    shown = cli("diff", folder, later, exit=1).stdout
    assert (shown.count("other values"), "2 -> 3" in shown, "not compared" in shown) == (1, True, False)


@pytest.mark.parametrize(
    ("name", "aspect"), [("model-00003-of-00003.safetensors", "weights"), ("generation_config.json", "file")]
)
def test_diff_sees_one_changed_byte_in_a_folder(tmp_path, name, aspect):
    copy = shutil.copytree(MODELS / "sharded", tmp_path / "m")
    assert modelindex.diff(MODELS / "sharded", copy).differences == []
    (copy / name).write_bytes((copy / name).read_bytes()[:-1] + b" ")
    assert [it.aspect for it in modelindex.diff(MODELS / "sharded", copy).differences] == [aspect]


def test_a_file_shows_the_parameters_that_its_row_in_models_has(cli, sql):
    file = MODELS / "loose/ema.pth"
    modelindex.crawl(file)
    ((parameters, stored),) = sql("SELECT models.parameter_count, artifacts.parameter_count FROM models, artifacts")
    assert f"{parameters:,} parameters and {stored - parameters:,} other values" in cli("inspect", file).stdout
