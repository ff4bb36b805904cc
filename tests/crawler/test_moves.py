"""A model's checksum, verifications and baseline entries last while its content does, under any name."""

import io
import os
import shutil
import struct
import tarfile
import zipfile
from datetime import UTC, datetime
from pathlib import Path

import modelindex
import pytest
from modelindex.schema import Verification
from modelindex.warehouse.store import Store
from modelindex.warehouse.verifications import store_verifications

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def refuse(sql):
    """Records that a loader refused every model."""

    def record():
        refusal = Verification(
            framework="torch", framework_version="2.10", loader="load", result="refused", message="no",
            run_asked=False, verified_at=datetime.now(UTC),
        )  # fmt: skip
        store_verifications(Store(), [(entry, refusal) for (entry,) in sql("SELECT entry FROM stored.live_artifacts")])

    return record


@pytest.fixture
def proofs(sql, tmp_path):
    """For each model, whether it has a checksum, and a verification."""
    query = "SELECT path, sha256 IS NOT NULL, path IN (SELECT path FROM verifications) FROM artifacts"
    return lambda: {path.removeprefix(f"{tmp_path}/"): tuple(rest) for path, *rest in sql(query)}


def safetensors(fill, size=100_000):
    header = b'{"w":{"dtype":"U8","shape":[%d],"data_offsets":[0,%d]}}' % (size, size)
    return struct.pack("<Q", len(header)) + header + bytes([fill]) * size


def rewrite(path, content):
    before = path.stat()
    assert len(content) == before.st_size
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("checksum", [False, True])
@pytest.mark.parametrize("event", ["chmod", "hard link", "touch", "full", "away for a crawl", "unreadable for a crawl"])
def test_proofs_outlive_what_leaves_the_content_alone(tmp_path, place, refuse, proofs, event, checksum):
    model, root = place("m/a.ptl", "lite.ptl"), place("m/notes.txt", b"x").parent
    modelindex.crawl(root, checksum=checksum)
    refuse()
    if event == "chmod":
        model.chmod(0o600)
    elif event == "hard link":
        (tmp_path / "snapshot").hardlink_to(model)
    elif event == "touch":
        os.utime(model, (1, 1))
    elif event != "full":
        model.rename(tmp_path / "away")
        if event.startswith("unreadable"):
            model.symlink_to("nowhere")
        modelindex.crawl(root, checksum=False)
        (tmp_path / "away").replace(model)
    assert modelindex.crawl(root, checksum=False, full=event == "full").files_read
    assert proofs() == {"m/a.ptl": (checksum, True)}
    assert modelindex.check(rules="failed-verification").failed


@pytest.mark.parametrize("checksum", [False, True])
def test_weights_rewritten_under_the_same_size_and_mtime_are_modified(tmp_path, place, refuse, proofs, checksum):
    model = place("a.safetensors", safetensors(1))
    modelindex.crawl(tmp_path, checksum=checksum)
    refuse()
    one_byte = safetensors(1)[:9000] + b"\2" + safetensors(1)[9001:]
    rewrite(model, one_byte if checksum else safetensors(2))
    assert modelindex.crawl(tmp_path, checksum=False).modified == 1
    assert proofs() == {"a.safetensors": (checksum, False)}


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_a_tar_with_fixed_times_shows_which_member_changed(tmp_path, refuse, proofs, mode):
    for fill in (1, 2):
        with tarfile.open(tmp_path / "m.tar", mode) as archive:
            for name, content in {"a.safetensors": safetensors(fill), "b.safetensors": safetensors(0)}.items():
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
        done = modelindex.crawl(tmp_path)
        if fill == 1:
            refuse()
    assert (done.modified, done.unchanged) == (1, 1)
    assert proofs() == {"m.tar!/a.safetensors": (False, False), "m.tar!/b.safetensors": (False, True)}


def test_a_copy_whose_original_goes_later_is_counted_as_moved(tmp_path, place, sql):
    original = place("old/a.pt")
    modelindex.crawl(tmp_path)
    shutil.copytree(original.parent, tmp_path / "new")
    modelindex.crawl(tmp_path)
    original.unlink()
    done = modelindex.crawl(tmp_path)
    assert (done.models, done.moved, done.unchanged, done.removed) == (1, 1, 0, 1)
    assert sql("SELECT change FROM changes WHERE crawl_id = 3 ORDER BY 1") == [("moved",), ("removed",)]


def test_a_companion_counts_as_content(tmp_path, refuse, proofs):
    shutil.copytree(FIXTURES / "other/distributed", tmp_path / "old")
    modelindex.crawl(tmp_path)
    refuse()
    shard = (tmp_path / "old").rename(tmp_path / "new") / "__0_0.distcp"
    assert modelindex.crawl(tmp_path).moved == 1
    shard.chmod(0o600)
    assert (modelindex.crawl(tmp_path).modified, proofs()) == (0, {"new/.metadata": (False, True)})
    rewrite(shard, shard.read_bytes()[:-1500] + bytes(1500))
    assert (modelindex.crawl(tmp_path).modified, proofs()) == (1, {"new/.metadata": (False, False)})


def test_a_status_that_a_first_checksum_changes_is_a_modification(tmp_path, place):
    model = place("a.pt")
    with zipfile.ZipFile(model) as archive:
        weights = archive.read(next(name for name in archive.namelist() if name.endswith("data/0")))
    model.write_bytes(model.read_bytes().replace(weights, bytes(len(weights))))
    assert modelindex.crawl(tmp_path).ok == 1
    again = modelindex.crawl(tmp_path, checksum=True)
    assert (again.damaged, again.modified) == (1, 1)


@pytest.mark.parametrize("container", ["", "zip", "tar"])
def test_a_renamed_folder_takes_everything_along(tmp_path, place, refuse, proofs, sql, container):
    root, baseline = tmp_path / "m", tmp_path / "known.json"
    model, name = place("m/one/a.ptl", "lite.ptl"), "a.ptl"
    if container:
        packed = shutil.make_archive(tmp_path / "pack", container, model.parent)
        model.unlink(), shutil.move(packed, model.parent)
        name = f"pack.{container}!/a.ptl"
    modelindex.crawl(root, checksum=True)
    refuse()
    modelindex.check(baseline=baseline, write_baseline=True)
    for old, new in [("one", "two"), ("two", "three")]:
        (root / old).rename(root / new)
        done = modelindex.crawl(root, checksum=False)
        assert (done.added, done.moved, done.removed) == (0, 1, 0)
        assert proofs() == {f"m/{new}/{name}": (True, True)}
        result = modelindex.check(baseline=baseline)
        assert (result.findings, [notice.kind for notice in result.summary.notices]) == ([], ["moved-in-baseline"])
    assert sql("SELECT moved_from FROM changes WHERE crawl_id = 3") == [(f"{root}/two/{name}",)]
    assert sql("FROM differences") == []
    modelindex.check(baseline=baseline, write_baseline=True)
    assert "m/three/" in baseline.read_text()
    assert "m/one/" not in baseline.read_text()


@pytest.mark.parametrize("order", [("old", "new"), ("new", "old")])
def test_a_move_between_roots_that_are_crawled_apart(tmp_path, place, refuse, proofs, order):
    model, baseline = place("old/a.ptl", "lite.ptl"), tmp_path / "known.json"
    place("old/notes.txt", b"x"), (tmp_path / "new").mkdir()
    modelindex.crawl(tmp_path / "old", checksum=True)
    refuse()
    modelindex.check(baseline=baseline, write_baseline=True)
    model.rename(tmp_path / "new/b.ptl")
    for root in order:
        modelindex.crawl(tmp_path / root)
    assert proofs() == {"new/b.ptl": (True, True)}
    assert modelindex.check(baseline=baseline).findings == []


def test_another_model_of_the_same_size_and_mtime_is_no_move(tmp_path, place):
    os.utime(place("a.safetensors", safetensors(1)), (1, 1))
    modelindex.crawl(tmp_path)
    (tmp_path / "a.safetensors").unlink()
    os.utime(place("b.safetensors", safetensors(2)), (1, 1))
    done = modelindex.crawl(tmp_path)
    assert (done.added, done.moved, done.removed) == (1, 0, 1)
