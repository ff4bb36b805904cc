"""A Hugging Face cache lists each model under its names in snapshots, and its blob nowhere."""

import hashlib
import os
import shutil
import tarfile
from pathlib import Path

import modelindex
import pytest

FIXTURES = Path(__file__).parents[1] / "fixtures" / "other"
WEIGHTS = FIXTURES / "dtypes.safetensors"
OLD, NEW = "a" * 40, "b" * 40


@pytest.fixture
def repository(tmp_path):
    (tmp_path / "models--acme--tiny-net/blobs").mkdir(parents=True)
    return tmp_path / "models--acme--tiny-net"


def download(repository, revision, name, file):
    blob = repository / "blobs" / hashlib.sha256(file.read_bytes()).hexdigest()
    if not blob.exists():
        shutil.copy(file, blob)
    link = repository / "snapshots" / revision / name
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(os.path.relpath(blob, link.parent))
    return link, blob


def test_two_revisions_share_one_blob(repository, sql):
    (old, blob), (new, _) = (download(repository, revision, "model.safetensors", WEIGHTS) for revision in [OLD, NEW])
    modelindex.crawl([repository.parent])
    assert sql("SELECT path, key, value FROM metadata WHERE key LIKE 'hf%' ORDER BY ALL") == [
        (str(old), "hf_repository", "acme/tiny-net"),
        (str(old), "hf_revision", OLD),
        (str(new), "hf_repository", "acme/tiny-net"),
        (str(new), "hf_revision", NEW),
    ]
    assert sql("SELECT count(*), count(DISTINCT file_id) FROM artifacts") == [(2, 1)]
    assert sql("SELECT role, artifact FROM files WHERE path = ?", str(blob)) == [("companion", str(old))]
    assert modelindex.crawl([repository.parent]).files_read == 0


def test_inspect_names_the_repository_too(repository):
    link, _ = download(repository, NEW, "unet/model.safetensors", WEIGHTS)
    notes = {row.key: row.value for row in modelindex.inspect(link).metadata}
    assert (notes["hf_repository"], notes["hf_revision"]) == ("acme/tiny-net", NEW)


def test_models_of_several_files_stay_whole(repository, sql):
    for folder in ["external", "sharded", "distributed"]:
        for file in (FIXTURES / folder).iterdir():
            download(repository, NEW, f"{folder}/{file.name}", file)
    modelindex.crawl([repository])
    assert sql("SELECT status, count(*) FROM artifacts GROUP BY ALL") == [("ok", 5)]
    assert sql("SELECT DISTINCT role FROM files WHERE path LIKE '%/blobs/%'") == [("companion",)]
    assert sql("SELECT artifact FROM files WHERE role = 'companion' EXCEPT SELECT path FROM artifacts") == []


def test_a_blob_is_a_model_of_its_own_while_no_snapshot_names_it(repository, sql):
    link, blob = download(repository, NEW, "model.safetensors", WEIGHTS)
    for _ in range(2):
        modelindex.crawl([repository])
        assert sql("SELECT path FROM artifacts") == [(str(link),)]
        link.unlink()
        modelindex.crawl([repository])
        assert sql("SELECT path FROM artifacts") == [(str(blob),)]
        download(repository, NEW, "model.safetensors", WEIGHTS)


def test_a_crawl_of_the_blobs_alone_adds_no_second_artifact(repository, sql):
    link, _ = download(repository, NEW, "model.safetensors", WEIGHTS)
    modelindex.crawl([repository])
    modelindex.crawl([repository / "blobs"])
    assert sql("SELECT path FROM artifacts") == [(str(link),)]


def test_a_name_whose_blob_is_gone_is_unreadable(repository, sql):
    _, blob = download(repository, NEW, "model.safetensors", WEIGHTS)
    blob.unlink()
    modelindex.crawl([repository])
    assert sql("SELECT status FROM artifacts") == [("unreadable",)]


def test_a_cache_in_a_tar_lists_the_same_names(repository, tmp_path, sql):
    link, _ = download(repository, NEW, "model.safetensors", WEIGHTS)
    (repository / ".no_exist" / NEW).mkdir(parents=True)
    (repository / ".no_exist" / NEW / "pytorch_model.bin").touch()
    with tarfile.open(tmp_path / "cache.tar", "w") as tar:
        tar.add(repository, repository.name)
    modelindex.crawl([tmp_path / "cache.tar"])
    found = sql("SELECT path, value FROM artifacts LEFT JOIN (FROM metadata WHERE key = 'hf_repository') USING (path)")
    assert found == [(f"{tmp_path}/cache.tar!/{link.relative_to(tmp_path)}", "acme/tiny-net")]


def test_the_caches_own_files_are_no_models(repository, sql):
    (repository / ".no_exist" / NEW).mkdir(parents=True)
    (repository / ".no_exist" / NEW / "model.safetensors").touch()
    (repository / "blobs/0123.incomplete").write_bytes(WEIGHTS.read_bytes()[:-9])
    modelindex.crawl([repository])
    assert sql("SELECT role FROM files") == [("other",), ("other",)]
