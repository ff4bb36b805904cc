"""`--checksum`, and the queries that find copies."""

import hashlib
import json
import os
import random
import shutil
import zipfile

import modelindex
import pytest
from fleets import FIXTURES, write_checkpoint


def flip_a_bit(path, member):
    """In the last byte of a stored member."""
    with zipfile.ZipFile(path) as archive:
        info = next(info for info in archive.infolist() if info.filename.endswith(member))
    data = bytearray(path.read_bytes())
    lengths = sum(int.from_bytes(data[info.header_offset + at :][:2], "little") for at in (26, 28))
    data[info.header_offset + 30 + lengths + info.compress_size - 1] ^= 1
    path.write_bytes(data)


@pytest.fixture
def saved(cli):
    return lambda *query: json.loads(cli("query", *query, "--format", "json").stdout)


def test_sound_models_stay_sound_and_get_their_sha256(sql):
    plain = modelindex.crawl(FIXTURES)
    assert sql("SELECT count(sha256) FROM artifacts") == [(0,)]
    summed = modelindex.crawl(FIXTURES, checksum=True)
    assert (summed.ok, summed.modified) == (plain.ok, 0)
    for path, sha256 in sql("SELECT path, sha256 FROM artifacts WHERE path NOT LIKE '%!/%'"):
        assert sha256 == hashlib.sha256((FIXTURES / path).read_bytes()).hexdigest()


@pytest.mark.parametrize("fixture", ["torch/state_dict.pt", "torch/script.pt", "executorch/stateful.pt2"])
def test_a_flipped_bit_names_its_tensor(place, sql, cli, fixture):
    path = place("model", (FIXTURES / fixture).read_bytes())
    tensor = next(tensor for tensor in modelindex.inspect(path).tensors if tensor.size_bytes)
    flip_a_bit(path, f"/{tensor.storage}")
    assert modelindex.crawl(path).ok == 1
    assert modelindex.crawl(path, checksum=True).damaged == 1
    ((error, fingerprint),) = sql("SELECT error, weights_fingerprint FROM artifacts")
    assert tensor.name in error
    assert fingerprint is None
    assert json.loads(cli("inspect", path, "--checksum", "--format", "json", exit=1).stdout)["error"] == error


def test_damage_outlasts_a_plain_crawl(place):
    flip_a_bit(path := place("m.pt"), "/data/0")
    modelindex.crawl(path, checksum=True)
    path.chmod(0o600)
    assert modelindex.crawl(path, full=True).damaged == 1
    place("m.pt")
    assert modelindex.crawl(path).ok == 1


def test_only_new_models_are_summed(place, tmp_path):
    place("a.pt"), place("notes.txt", b"notes")
    assert modelindex.crawl(tmp_path, checksum=True).files_read == 2
    place("b.pt")
    assert modelindex.crawl(tmp_path, checksum=False).files_read == 1
    assert modelindex.crawl(tmp_path, checksum=True).files_read == 1
    assert modelindex.crawl(tmp_path, checksum=True).files_read == 0


def test_the_crcs_of_an_archive_cover_models_that_have_none(tmp_path, sql):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        archive.writestr("notes.txt", "notes")
        for file in (FIXTURES / "paddle/mlp").iterdir():
            archive.write(file, file.name)
    flip_a_bit(path, ".pdiparams"), flip_a_bit(path, "notes.txt")
    assert modelindex.crawl(path).ok == 1
    modelindex.crawl(path, checksum=True)
    ((model, error),) = sql("SELECT path, error FROM artifacts")
    assert error.endswith(".pdiparams fails its CRC in the archive")
    assert modelindex.inspect(model, checksum=True).error == error
    assert sql("SELECT note FROM files WHERE unread") == [("the member notes.txt fails its CRC",)]


def test_a_model_of_several_files_is_a_copy_only_with_its_weights(tmp_path, saved):
    for name in ("a", "b", "retrained"):
        shutil.copytree(FIXTURES / "paddle/mlp", tmp_path / name)
    weights = next((tmp_path / "retrained").glob("*.pdiparams"))
    weights.write_bytes(weights.read_bytes()[:-1] + b"\x01")
    shutil.copytree(tmp_path / "a", tmp_path / "linked", copy_function=os.link)
    modelindex.crawl(tmp_path, checksum=True)
    (group,) = saved("duplicates")
    assert [path.split("/")[-2] for path in group["paths"]] == ["a", "b"]
    assert group["bytes_to_save"] == sum(file.stat().st_size for file in (tmp_path / "b").iterdir())


def test_a_fine_tuned_model_is_found_with_its_base(tmp_path, saved):
    def new(*names):
        return {name: random.randbytes(400) for name in names}

    base = new("a", "b", "c", "d") | {"bias": bytes(4)}
    models = {"base": base, "tuned": base | new("d"), "far": base | new("b", "c", "d"), "other": base | new(*"abcd")}
    for age, (name, tensors) in enumerate(models.items()):
        os.utime(write_checkpoint(tmp_path / name, tensors), (age, age))
    modelindex.crawl(tmp_path)
    assert saved("shared-tensors") == [
        {
            "path": f"{tmp_path}/tuned",
            "shares_with": f"{tmp_path}/base",
            "share": 0.751,
            "shared_tensors": 4,
            "tensors": 5,
            "shared_bytes": 1204,
        }
    ]
    assert len(saved("shared-tensors", "--param", "share=0.2")) == 2
    write_checkpoint(tmp_path / "copy", models["tuned"])
    modelindex.crawl(tmp_path)
    pairs = [(row["path"], row["shares_with"], row["share"]) for row in saved("shared-tensors")]
    assert pairs == [(f"{tmp_path}/copy", f"{tmp_path}/tuned", 1), (f"{tmp_path}/tuned", f"{tmp_path}/base", 0.751)]


def test_safetensors_get_the_fingerprints_of_the_same_weights_in_a_torch_zip(tmp_path, place, saved):
    tensors = {"b": random.randbytes(400), "a": random.randbytes(800), "none": b""}
    write_checkpoint(tmp_path / "m.bin", tensors)
    header, data = {}, b""
    for name, content in tensors.items():
        span = [len(data), len(data := data + content)]
        header[name] = {"dtype": "F32", "shape": [len(content) // 4], "data_offsets": span}
    text = json.dumps(header, sort_keys=True).encode()
    place("m.safetensors", len(text).to_bytes(8, "little") + text + data)
    place("tuned.safetensors", len(text).to_bytes(8, "little") + text + bytes(400) + tensors["a"])
    modelindex.crawl(tmp_path, checksum=True)
    assert [group["paths"] for group in saved("same-weights")] == [[f"{tmp_path}/m.bin", f"{tmp_path}/m.safetensors"]]
    assert [row["share"] for row in saved("shared-tensors")] == [1, 0.667]
