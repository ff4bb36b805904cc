"""`duplicate` advises deletion only for a whole model that SHA-256 has shown equal, and that nothing else needs."""

import json
import os
import re
import shutil
import struct
import zipfile
from pathlib import Path

import modelindex
import pytest
from checking import FIXTURES, copy, edited_zip, write
from modelindex.warehouse.queries import run_query

pytestmark = pytest.mark.usefixtures("in_tmp_path")
CHECKPOINT = "torch/state_dict.pt"


def advice(checksum=True, root="."):
    """Each finding's path and the first word of its remedy."""
    modelindex.crawl(root, checksum=checksum)
    findings = modelindex.check(rules="duplicate").findings
    for finding in findings:
        is_deletion = bool(re.search("delet|remov|saves", finding.message + finding.fix))
        assert is_deletion == finding.fix.startswith("delete")
    return {os.path.relpath(finding.path): finding.fix.split()[0] for finding in findings}


def savings():
    return [row[1] for row in run_query(modelindex.connect(), "duplicates").fetchall()]


def checkpoints(*names):
    """Copies of one checkpoint, the oldest first."""
    for age, name in enumerate(names):
        os.utime(copy(CHECKPOINT, Path(name)), (age, age))


def sharded(folder, *values):
    names = {f"w{n}": f"model-{n + 1:05}-of-{len(values):05}.safetensors" for n in range(len(values))}
    for (tensor, name), value in zip(names.items(), values, strict=True):
        header = json.dumps({tensor: {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}}).encode()
        write(Path(folder, name), struct.pack("<Q", len(header)) + header + struct.pack("<f", value))
    write(Path(folder, "model.safetensors.index.json"), json.dumps({"weight_map": names}))


def test_only_checksums_turn_a_probable_copy_into_one_to_delete():
    checkpoints("a.pt", "b.pt", "c.pt")
    edited_zip(CHECKPOINT, Path("rezipped.pt"))
    assert (advice(checksum=False), savings()) == ({"b.pt": "keep", "c.pt": "keep", "rezipped.pt": "keep"}, [None])
    finding = modelindex.check(rules="duplicate").findings[0]
    assert ("probably a copy" in finding.message, "--checksum" in finding.fix) == (True, True)
    assert (advice(), savings()) == ({"b.pt": "delete", "c.pt": "delete"}, [2 * Path("a.pt").stat().st_size])


def test_a_sound_model_is_no_copy_of_an_older_one_with_zeroed_weights():
    checkpoints("zeroed.pt", "sound.pt")
    with zipfile.ZipFile("sound.pt") as archive:
        weights = archive.read(next(name for name in archive.namelist() if name.endswith("/data/0")))
    os.utime(write(Path("zeroed.pt"), Path("sound.pt").read_bytes().replace(weights, bytes(len(weights)))), (0, 0))
    assert (advice(checksum=False), advice()) == ({"sound.pt": "keep"}, {})


def test_a_copy_that_was_summed_proves_nothing_of_one_that_was_not():
    checkpoints("a.pt")
    advice()
    copy(CHECKPOINT, Path("b.pt"))
    assert advice(checksum=False) == {"b.pt": "keep"}


def test_shards_are_a_copy_only_all_together():
    sharded("a", 1, 2)
    sharded("tuned", 1, 3)
    assert advice() == {}
    sharded("b", 1, 2)
    assert advice() == {"b/model-00001-of-00002.safetensors": "delete"}
    assert savings() == [sum(file.stat().st_size for file in Path("b").iterdir())]


@pytest.mark.parametrize("difference", ["config.json", "tokenizer.json", "notes.docx", "a/b/c/d/e/deep.txt"])
def test_a_folder_can_go_only_when_every_file_is_shown_equal(difference):
    for folder in "ab":
        sharded(folder, 1, 2)
        for name in ("config.json", "tokenizer.json"):
            write(Path(folder, name), '{"name": "c"}')
    modelindex.crawl(".")
    assert (advice(), savings()) == ({"b": "delete"}, [sum(file.stat().st_size for file in Path("b").iterdir())])
    for folder in "ab":
        write(Path(folder, difference), f'{{"name": "{folder}"}}')
    assert (advice(), savings()) == ({"b": "compare"}, [None])


@pytest.mark.parametrize(
    ("shared", "own", "marker"),
    [
        ("pytorch_model-00001-of-00002.bin", "pytorch_model-00002-of-00002.bin", "README"),
        ("first.bin", "second.bin", "pytorch_model.bin.index.json"),
        ("vae/model.bin", "unet/model.bin", "model_index.json"),
        ("dvae.pth", "model.pth", "config.json"),
        ("consolidated.00.pth", "consolidated.01.pth", "README"),
        ("mp_rank_00_model_states.pt", "mp_rank_01_model_states.pt", "README"),
        ("scheduler.pt", "model.pt", "README"),
    ],
)
def test_a_part_that_two_models_share_is_no_finding(shared, own, marker):
    for folder, fixture in [("base", "torch/legacy.pth"), ("tuned", "torch/no_crc.pt")]:
        copy(CHECKPOINT, Path(folder, shared))
        copy(fixture, Path(folder, own))
        write(Path(folder, marker), "{}")
        write(Path(folder, "vae/config.json"), "{}")
    assert (advice(checksum=False), advice(), savings()) == ({}, {}, [])


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_file_that_a_link_leads_to_is_the_one_to_keep(link, tmp_path):
    checkpoints("a.pt", "b.pt", "c.pt")
    link(tmp_path / "b.pt", "latest.pt")
    link(tmp_path / "c.pt", "best.pt")
    assert advice() == {"a.pt": "delete"}


@pytest.mark.parametrize("root", ["runs", "alias"])
def test_a_folder_that_a_link_leads_to_is_the_one_to_keep(root):
    checkpoints("runs/1/out/m.pt", "runs/2/out/m.pt")
    Path("runs/latest").symlink_to("2")
    Path("alias").symlink_to("runs")
    assert advice(root=root) == {f"{root}/1/out/m.pt": "delete"}


def test_a_program_is_a_copy_only_with_weights_of_its_own(tmp_path):
    for age, name in enumerate(["a", "b", "linked", "retrained"]):
        os.utime(copy("paddle/mlp_pir", tmp_path / name) / "model.json", (age, age))
    weights = Path("retrained/model.pdiparams")
    weights.write_bytes(weights.read_bytes()[:-4] + struct.pack("<f", 123.0))
    assert advice() == {"b/model.json": "delete", "linked/model.json": "delete"}
    Path("linked/model.pdiparams").unlink()
    Path("linked/model.pdiparams").symlink_to("../b/model.pdiparams")
    assert advice() == {"a/model.json": "delete"}


def test_caches_and_archives_are_left_alone_and_never_stand_in_for_the_last_copy():
    checkpoints("models--a--b/blobs/0a", "models--a--c/snapshots/1/m.pt", "m.pt")
    with zipfile.ZipFile("app.apk", "w") as app:
        app.write(FIXTURES / CHECKPOINT, "assets/m.pt")
    assert (advice(), savings()) == ({}, [0])
    shutil.copy("m.pt", "n.pt")
    assert advice() == {"n.pt": "delete"}
