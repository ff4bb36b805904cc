"""Storage adds up to `du`, and `reclaimable` names only what nothing needs."""

import json
import os
import shutil
from pathlib import Path

import modelindex
import pytest
from checking import write
from modelindex.warehouse.queries import run_query

pytestmark = pytest.mark.usefixtures("in_tmp_path")
MODELS = Path(__file__).parents[1] / "fixtures/models"


def saved(name, **parameters):
    return run_query(modelindex.connect(), name, parameters).to_arrow_table().to_pylist()


def reclaimable(checksum=None):
    modelindex.crawl(".", checksum=checksum)
    return {os.path.relpath(row["path"]): row["size_bytes"] for row in saved("reclaimable")}


def size(*paths):
    return sum(Path(path).stat().st_size for path in paths)


def revision(name, weights):
    """Of a hub cache, with a config that all revisions share."""
    snapshot, blobs = Path("models--a--b/snapshots", name), Path("models--a--b/blobs")
    for folder in (snapshot, blobs):
        folder.mkdir(parents=True, exist_ok=True)
    for link, blob, source in [("config.json", "c", "config.json"), ("model.safetensors", weights, weights)]:
        shutil.copy(MODELS / "formats" / source, blobs / blob)
        (snapshot / link).symlink_to(f"../../blobs/{blob}")
    return str(snapshot)


def checkpoints(*steps, best=None):
    for step in steps:
        folder = shutil.copytree(MODELS / "run/checkpoint-2", Path(f"run/checkpoint-{step}"))
        state = {"global_step": step, "best_model_checkpoint": best and f"/elsewhere/checkpoint-{best}"}
        (folder / "trainer_state.json").write_text(json.dumps(state))


@pytest.mark.parametrize("query", ["summary", "storage-by-folder", "storage-by-owner", "storage-by-age"])
def test_every_stored_byte_counts_once(query):
    shutil.copytree(MODELS, "models")
    shutil.copytree("models/sharded", "linked", copy_function=os.link)
    shutil.make_archive("packed", "tar", "models/formats")
    revision("1", "model.safetensors")
    modelindex.crawl(".")
    stored = {file.stat().st_ino: file.stat().st_size for file in Path().rglob("*") if file.is_file()}
    assert sum(row["size_bytes"] for row in saved(query)) == sum(stored.values())


def test_storage_by_folder_and_age(cli):
    checkpoints(1, 2)
    os.utime("run/checkpoint-1/optimizer.pt", (0, 0))
    modelindex.crawl(".")
    by_folder = {Path(row["folder"]).name: row["models"] for row in saved("storage-by-folder", depth="2")}
    assert by_folder == {"checkpoint-1": 1, "checkpoint-2": 1}
    old = saved("storage-by-age")[-1]
    assert (old["age"], old["training_state_bytes"]) == ("over a year", size("run/checkpoint-1/optimizer.pt"))
    assert "3.0 MiB" in cli("query", "SELECT 3 << 20 AS size_bytes").stdout


def test_optimizer_state_goes_but_not_that_of_the_best_the_latest_or_a_linked_checkpoint():
    checkpoints(1, 2, 3, 10, best=2)
    Path("serving").symlink_to("run/checkpoint-3")
    assert reclaimable() == {"run/checkpoint-1/optimizer.pt": size("run/checkpoint-1/optimizer.pt")}


def test_a_checkpoint_that_was_once_the_best_is_superseded():
    for step, best in [(1, 1), (2, 2), (3, 2), (4, 2)]:
        checkpoints(step, best=best)
    assert sorted(reclaimable()) == ["run/checkpoint-1/optimizer.pt", "run/checkpoint-3/optimizer.pt"]


def test_the_best_of_a_run_that_started_again_stays():
    checkpoints(1, 2, 3, 10, best=10)
    state = Path("run/checkpoint-3/trainer_state.json")
    state.write_text(json.dumps({"global_step": 3, "best_model_checkpoint": "run/checkpoint-1"}))
    os.utime(state, (state.stat().st_mtime + 60,) * 2)
    assert "run/checkpoint-1/optimizer.pt" not in reclaimable()


def test_shards_and_training_state_count_as_one_model():
    shutil.copytree(MODELS / "sharded", "sharded")
    checkpoints(1)
    modelindex.crawl(".")
    assert max(row["models"] for row in saved("dtypes")) == 2
    assert max(row["models"] for row in saved("imports")) == 1
    summary = modelindex.check(runtimes=["torch==2.5", "torch==2.10"]).summary
    assert (summary.models, summary.unjudged, summary.upgrades[0].models) == (2, {"safetensors": 2}, 1)


def test_a_checkpoint_that_cannot_resume_supersedes_nothing():
    checkpoints(1, 2)
    os.truncate("run/checkpoint-2/optimizer.pt", 500)
    assert reclaimable() == {}


def test_a_bin_goes_only_beside_safetensors_that_are_shown_equal():
    for folder in ("same", "other"):
        shutil.copytree(MODELS / "formats", folder)
    weights = Path("other/model.safetensors")
    weights.write_bytes(weights.read_bytes()[:-4] + b"\0\0\xf6\x42")
    assert reclaimable() == {"same/pytorch_model.bin": None, "other/pytorch_model.bin": None}
    assert reclaimable(checksum=True) == {"same/pytorch_model.bin": size("same/pytorch_model.bin")}


def test_a_revision_without_a_ref_frees_only_its_own_blobs():
    old = revision("a" * 40, "model.fp16.safetensors")
    revision("b" * 40, "model.safetensors")
    assert reclaimable() == {}
    Path("models--a--b/refs").mkdir()
    Path("models--a--b/refs/main").write_text("b" * 40)
    assert reclaimable() == {old: size(f"{old}/model.safetensors")}


def test_a_revision_frees_its_blob_in_the_store_that_repositories_share():
    old = revision("a" * 40, "model.fp16.safetensors")
    revision("b" * 40, "model.safetensors")
    write(Path("models--a--b/refs/main"), "b" * 40)
    blob, shared = Path("models--a--b/blobs/model.fp16.safetensors"), Path("blobs/ab", "ab" * 32)
    write(shared, blob.read_bytes())
    blob.unlink()
    blob.symlink_to(f"../../{shared}")
    assert reclaimable() == {old: size(shared)}


def test_an_unfinished_download_goes_once_it_is_abandoned():
    revision("a" * 40, "model.safetensors")
    old, _ = (write(Path(f"models--a--b/blobs/{name}.incomplete"), b"start") for name in ("old", "running"))
    os.utime(old, (0, 0))
    assert reclaimable() == {str(old): 5}


def test_a_proven_copy_goes_unless_it_is_an_adapters_base():
    for folder in "ab":
        shutil.copytree(MODELS / "sharded", folder)
    assert (reclaimable(), reclaimable(checksum=True)) == ({}, {"b": size(*Path("b").iterdir())})
    shutil.copytree(MODELS / "adapter", "adapter")
    Path("adapter/adapter_config.json").write_text('{"peft_type": "LORA", "base_model_name_or_path": "/mnt/b/"}')
    assert list(reclaimable()) == ["a"]
