"""Commits, snapshots, compaction and cleaning up."""

import json
import os
import shutil
import time

import modelindex
import pytest
from modelindex.schema import TABLES
from modelindex.warehouse import backend, engine
from modelindex.warehouse.manifest import Manifest
from modelindex.warehouse.store import Store
from modelindex.warehouse.transaction import Transaction
from modelindex.warehouse.writer import writing


def age(folder):
    long_ago = time.time() - backend.GRACE_SECONDS - 60
    for path in folder.rglob("*"):
        os.utime(path, (long_ago, long_ago))


@pytest.mark.parametrize("with_models", [True, False])
def test_the_views_have_the_schemas_columns_and_types(tmp_path, place, sql, with_models):
    if with_models:
        place("a.ptl", "lite.ptl")
    modelindex.crawl(tmp_path)
    for table in TABLES:
        described = sql(f"SELECT column_name, column_type FROM (DESCRIBE {table})")
        assert [(name, kind.replace("TIMESTAMP WITH TIME ZONE", "TIMESTAMPTZ")) for name, kind in described] == list(
            engine.columns(table).items()
        )


def test_compaction_keeps_the_tables_and_their_history(tmp_path, place, sql):
    place("kept.pt")
    for night in range(40):
        place("nightly.pt", ["lite.ptl", "script.pt"][night % 2])
        modelindex.crawl(tmp_path)
    manifest = Store().manifest()
    assert manifest.history and len(manifest.parts["tensors"]) <= 17
    assert sql("SELECT format FROM artifacts ORDER BY path") == [("torch_checkpoint",), ("torchscript",)]
    assert sql("SELECT count(*) FROM tensors") == sql("SELECT sum(tensor_count) FROM artifacts")
    assert sql("SELECT format FROM artifacts ORDER BY path", as_of=3) == [("torch_checkpoint",), ("torch_lite",)]
    assert sql("SELECT count(*) FROM changes") == [(41,)]


def test_a_connection_is_a_snapshot(tmp_path, place):
    place("a.pt")
    modelindex.crawl(tmp_path)
    with modelindex.connect() as early:
        for _ in range(20):
            place("a.pt", "lite.ptl")
            modelindex.crawl(tmp_path)
        assert early.execute("SELECT format, (SELECT count(*) FROM crawls) FROM artifacts").fetchall() == [
            ("torch_checkpoint", 1)
        ]


def test_replaced_parts_go_days_later_and_nothing_else_does(tmp_path, place, sql, scratch_warehouse):
    for _ in range(20):
        place("a.pt")
        modelindex.crawl(tmp_path)
    first = scratch_warehouse / "commits/00000001"
    assert (first / "tensors.0.parquet").exists()
    (first / "notes.txt").write_text("mine")
    age(scratch_warehouse)
    modelindex.crawl(tmp_path)
    assert [path.name for path in first.iterdir()] == ["notes.txt"]
    assert not (scratch_warehouse / "commits/00000002").exists()
    assert sql("SELECT count(*) FROM artifacts") == sql("SELECT count(*) FROM artifacts", as_of=1) == [(1,)]


@pytest.mark.parametrize("name", ["run[1]", "it's", "format=x", "a*?", "modèle {1}"])
def test_the_folder_can_be_moved_under_any_name(tmp_path, place, sql, name):
    place("models/a.pt"), place("other/b.ptl", "lite.ptl")
    modelindex.crawl(tmp_path / "models", tmp_path / "first")
    modelindex.crawl(tmp_path / "other", tmp_path / "run1")
    shutil.move(tmp_path / "first", tmp_path / name)
    for _ in range(18):
        modelindex.crawl(tmp_path / "models", tmp_path / name, full=True)
    assert sql("SELECT format FROM artifacts", warehouse=tmp_path / name) == [("torch_checkpoint",)]


def test_a_newer_format_is_refused(tmp_path, cli, scratch_warehouse):
    modelindex.crawl(tmp_path)
    (scratch_warehouse / "commits/00000001/manifest.json").write_text(json.dumps({"format_version": 99, "parts": 5}))
    for command in (["query", "summary"], ["crawl", tmp_path]):
        assert "upgrade modelindex" in cli(*command, exit=2).stderr


@pytest.mark.parametrize(("name", "command"), [("manifest.json", "query"), ("artifacts.0.parquet", "query")])
def test_a_damaged_warehouse_is_named(tmp_path, place, cli, scratch_warehouse, name, command):
    place("a.pt")
    modelindex.crawl(tmp_path)
    os.truncate(scratch_warehouse / "commits/00000001" / name, 20)
    assert "is damaged" in cli(command, tmp_path if command == "crawl" else "summary", exit=2).stderr


def test_a_query_without_a_warehouse_says_what_to_do_and_makes_none(tmp_path, cli):
    assert "modelindex crawl" in cli("query", "summary", "-w", tmp_path / "none", exit=2).stderr
    assert not (tmp_path / "none").exists()


def test_there_is_one_writer_at_a_time_and_readers_do_not_wait(tmp_path, cli):
    modelindex.crawl(tmp_path)
    with writing(Store()):
        assert "another crawl is writing" in cli("crawl", tmp_path, exit=2).stderr
        cli("query", "summary")


def test_a_writer_whose_lock_is_local_to_its_host_cannot_overwrite_a_commit(tmp_path, place, sql):
    place("a.pt")
    modelindex.crawl(tmp_path)
    with (
        Transaction(Store(), Manifest()) as late,
        pytest.raises(modelindex.WarehouseError, match="another crawl or host"),
    ):
        late.commit(Manifest())
    assert sql("SELECT count(*) FROM artifacts") == [(1,)]
