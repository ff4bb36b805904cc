"""A lost or corrupt file never changes an answer silently, and the next crawl mends the warehouse."""

import os
import random
import shutil
import zipfile
from contextlib import chdir
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import modelindex
import pytest
from modelindex.schema import DETAIL_TABLES, Verification
from modelindex.warehouse import writer
from modelindex.warehouse.store import Store
from modelindex.warehouse.verifications import store_verifications

FIXTURES = Path(__file__).parents[1] / "fixtures"


def state(warehouse=None, as_of=None):
    with modelindex.connect(warehouse, as_of=as_of) as connection:
        tables = ["artifacts", "files", *DETAIL_TABLES]
        return {table: connection.execute(f"FROM {table} ORDER BY ALL").fetchall() for table in tables}


def flip(path, bit=None):
    content = bytearray(path.read_bytes())
    at, shift = divmod(len(content) * 4 if bit is None else bit % (len(content) * 8), 8)
    content[at] ^= 1 << shift
    path.write_bytes(content)


@pytest.fixture
def states(tmp_path, place, monkeypatch):
    """By crawl. There is a compaction after the third, and a model is removed before it and after it."""
    monkeypatch.setattr(writer, "_MOST_SEGMENTS", 2)
    shutil.copytree(FIXTURES / "paddle/mlp", tmp_path / "mlp")
    with zipfile.ZipFile(tmp_path / "app.apk", "w") as app:
        app.write(FIXTURES / "torch/lite.ptl", "assets/model.ptl")
    visitors, found = [place("early.pt"), place("late.pt")], {}
    for crawl in range(1, 6):
        place("nightly.pt", ["lite.ptl", "script.pt"][crawl % 2])
        if crawl in (2, 5):
            visitors.pop(0).unlink()
        modelindex.crawl(tmp_path)
        found[crawl] = state()
    return found


def test_no_flipped_bit_goes_unnoticed(states):
    store, rng = Store(), random.Random(1)
    manifest = store.manifest()
    names = [part.name for part in manifest.all_parts() if part != manifest.ledger]
    for name in names + ["00000006/manifest.json"] * 30:
        flip(store.backend.commits / name, bit := rng.getrandbits(32))
        with pytest.raises(modelindex.WarehouseError, match=r"is damaged.*modelindex crawl"):
            modelindex.connect()
        flip(store.backend.commits / name, bit)
    assert state() == states[5]


@pytest.mark.parametrize(
    ("names", "gone", "read"),
    [
        ("6/ledger.bin", [], None),
        ("6/tensors.0.parquet", [5], 1),
        ("6/artifacts.0.parquet", [5], 1),
        ("6/files.0.parquet", [5], 1),
        ("6/retired.0.parquet", [], 0),
        ("6/changes.0.parquet", [], 0),
        ("6/crawls.jsonl", [5], 0),
        ("5/tensors.0.parquet", [4, 5], 0),
        ("4/tensors.0.parquet", [1, 2, 3, 4, 5], None),
        ("4/tensors.history.parquet", [1, 2], 0),
        ("4/retired.history.parquet", [1, 2], 0),
        ("6/ledger.bin 6/retired.0.parquet 4/files.0.parquet", [1, 2, 3, 4, 5], None),
    ],
)
def test_a_crawl_mends_and_says_which_history_is_gone(states, tmp_path, caplog, names, gone, read):
    for name in names.split():
        path = Store().backend.commits / f"0000000{name}"
        flip(path) if "tensors" in name else path.unlink()
    crawl = modelindex.crawl(tmp_path)
    assert state() == states[5]
    assert (crawl.added, crawl.modified) == (0, 0)
    assert read is None or crawl.files_read == read
    assert all(name in caplog.text for name in names.split())
    if "crawls" in names:
        assert "ends with crawl 4" in caplog.text
        return
    assert ("are gone" in caplog.text) == bool(gone)
    for number, tables in states.items():
        if number in gone:
            with pytest.raises(modelindex.UsageError, match="is gone"):
                state(as_of=number)
        else:
            assert state(as_of=number) == tables
    caplog.clear()
    assert (modelindex.crawl(tmp_path).files_read, caplog.text) == (0, "")


def test_a_lost_manifest_costs_its_own_crawl(states, tmp_path, caplog):
    (Store().backend.commits / "00000006/manifest.json").unlink()
    assert modelindex.crawl(tmp_path).crawl_id == 5
    assert "after crawl 4 is gone" in caplog.text
    assert {number: state(as_of=number) for number in states} == states


def test_lost_rows_do_not_show_as_differences(states, tmp_path, place, sql):
    (Store().backend.commits / "00000006/tensors.0.parquet").unlink()
    place("nightly.pt", "lite.ptl")
    modelindex.crawl(tmp_path)
    assert sql("SELECT DISTINCT crawl_id FROM differences ORDER BY 1") == [(2,), (3,), (4,)]
    assert "<html" in modelindex.report()


def test_nothing_is_answered_until_every_root_is_read_again(tmp_path, place, cli, scratch_warehouse):
    roots = [place(f"{name}/model.pt").parent for name in "ab"]
    modelindex.crawl(roots)
    before = state()
    (Store().backend.commits / "00000001/imports.0.parquet").unlink()
    for command in (["crawl", roots[0]], ["check"]):
        assert f"`modelindex crawl {roots[1]}`" in cli(*command, exit=2).stderr
    with chdir(scratch_warehouse), pytest.raises(duckdb.Error, match="modelindex crawl"):
        duckdb.connect().execute(Path("tables.sql").read_text())
    cli("crawl", roots[1])
    assert state() == before


def test_a_rebuilt_ledger_knows_the_other_roots(tmp_path, place):
    roots = [place("a/model.pt").parent, shutil.copytree(FIXTURES / "paddle/mlp", tmp_path / "b")]
    modelindex.crawl(roots, checksum=True)
    before = state()
    (Store().backend.commits / "00000001/ledger.bin").unlink()
    modelindex.crawl(roots[0], checksum=True)
    assert state() == before
    assert modelindex.forget(roots[1]).removed == 1


@pytest.mark.parametrize("name", ["ledger.bin", "artifacts.0.parquet"])
def test_checksums_and_verifications_outlast_a_mending(tmp_path, place, sql, name):
    place("a.pt")
    modelindex.crawl(tmp_path, checksum=True)
    [(entry, sha256)] = sql("SELECT entry, sha256 FROM stored.live_artifacts")
    names = dict.fromkeys(["framework", "framework_version", "loader", "message"], "x")
    refusal = Verification(**names, result="refused", run_asked=False, verified_at=datetime.now(UTC))
    store_verifications(Store(), [(entry, refusal)])
    (Store().backend.commits / "00000001" / name).unlink()
    modelindex.crawl(tmp_path)
    assert sql("SELECT sha256, result FROM artifacts JOIN verifications USING (path)") == [(sha256, "refused")]


@pytest.mark.parametrize("name", ["00000020/ledger.bin", "00000018/tensors.history.parquet"])
def test_format_version_1_is_mended_too(tmp_path, scratch_warehouse, caplog, name):
    shutil.copytree(FIXTURES / "warehouses/1", scratch_warehouse, dirs_exist_ok=True)
    before = state()
    os.truncate(Store().backend.commits / name, 100)
    modelindex.crawl(tmp_path)
    assert f"{name} is corrupt" in caplog.text
    assert state() == before
