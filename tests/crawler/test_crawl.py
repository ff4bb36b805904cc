"""What a crawl records, reads again and removes."""

import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import modelindex
import pytest
from modelindex import formats

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def names(sql, tmp_path):
    return lambda table="artifacts": sorted(
        path.removeprefix(f"{tmp_path}/") for (path,) in sql(f"SELECT path FROM {table}")
    )


def changes(crawl):
    return {name: count for name in ("added", "modified", "removed") if (count := getattr(crawl, name))}


def test_the_summary_adds_up(tmp_path, place, cli):
    (
        place("a.pt"),
        place("b.ptl", "lite.ptl"),
        place("cut.pt", place("a.pt").read_bytes()[:900]),
        place("notes.txt", b"x"),
    )
    os.mkfifo(tmp_path / "pipe")
    summary = json.loads(cli("crawl", tmp_path, "--format", "json").stdout)
    counts = {key: summary[key] for key in ("files", "models", "other_files", "skipped", "ok", "damaged", "added")}
    assert counts == {"files": 5, "models": 3, "other_files": 1, "skipped": 1, "ok": 2, "damaged": 1, "added": 3}
    assert summary["formats"] == {"torch_checkpoint": 2, "torch_lite": 1}
    assert "0 added, 0 modified, 3 unchanged; 0 removed" in cli("crawl", tmp_path).stdout


def test_a_crawl_gives_the_rows_that_inspect_does(sql):
    modelindex.crawl(FIXTURES / "torch")
    for path in (FIXTURES / "torch").glob("lite*"):
        model = modelindex.inspect(path)
        for table, row in {"artifacts": None, **modelindex.schema.DETAIL_TABLES}.items():
            fields = (
                row.__struct_fields__
                if row
                else [f for f in model.__struct_fields__ if not isinstance(getattr(model, f), list)]
            )
            expected = [
                tuple(getattr(item, field) for field in fields) for item in (getattr(model, table) if row else [model])
            ]
            found = sql(f"SELECT {', '.join(fields)} FROM {table} WHERE path = ?", str(path))
            assert sorted(found, key=str) == sorted(expected, key=str) or found == expected


def test_only_what_changed_is_read(tmp_path, place, sql):
    place("kept.pt"), place("edited.pt"), place("gone.pt")
    modelindex.crawl(tmp_path)
    assert modelindex.crawl(tmp_path).files_read == 0
    place("edited.pt", "lite.ptl"), place("new.pt", "tied.pt"), (tmp_path / "gone.pt").unlink()
    assert modelindex.crawl(tmp_path).files_read == 2
    assert sql("SELECT parse_filename(path), change FROM changes WHERE crawl_id = 3 ORDER BY 1") == [
        ("edited.pt", "modified"),
        ("gone.pt", "removed"),
        ("new.pt", "added"),
    ]
    assert sql("SELECT DISTINCT parse_filename(path) FROM operators") == [("edited.pt",)]


def test_a_link_that_loops_does_not_spoil_the_models_beside_it(tmp_path):
    folder = shutil.copytree(FIXTURES / "paddle/free_names", tmp_path / "m")
    sound = modelindex.crawl(folder).ok
    (folder / "loop").symlink_to("loop")
    assert modelindex.crawl(folder, full=True).ok == sound > 0


def test_a_crawl_loads_no_table_library(tmp_path, place):
    place("a.pt")
    script = "import sys, modelindex; modelindex.crawl(sys.argv[1]); print({'duckdb', 'pyarrow'} & set(sys.modules))"
    for _ in ("first", "unchanged"):
        assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True) == "set()\n"


def test_chmod_is_no_modification(tmp_path, place):
    model = place("a.pt")
    modelindex.crawl(tmp_path)
    model.chmod(0o600)
    again = modelindex.crawl(tmp_path)
    assert (again.files_read, changes(again)) == (1, {})


def test_an_edit_that_keeps_size_and_mtime_is_noticed(tmp_path, place):
    model = place("a.pkl", "arrays_p4.pkl")
    before = model.stat()
    modelindex.crawl(tmp_path)
    model.write_bytes(model.read_bytes().replace(b"mean", b"mode"))
    os.utime(model, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert changes(modelindex.crawl(tmp_path)) == {"modified": 1}


def test_a_newer_reader_reads_its_own_format_again(tmp_path, place, monkeypatch):
    place("a.pt"), place("b.ptl", "lite.ptl")
    modelindex.crawl(tmp_path)
    monkeypatch.setitem(formats.READER_VERSIONS, "torch_lite", 1000)
    again = modelindex.crawl(tmp_path)
    assert (again.files_read, changes(again)) == (1, {})
    assert modelindex.crawl(tmp_path, full=True).files_read == 2


def test_a_crawl_speaks_only_for_its_roots(tmp_path, place, names):
    place("run/a.pt"), place("run/b.pt"), place("run2/c.pt")
    modelindex.crawl([tmp_path, tmp_path / "run", f"{tmp_path}/run/"])
    (tmp_path / "run/b.pt").unlink(), (tmp_path / "run2/c.pt").unlink()
    assert changes(modelindex.crawl(tmp_path / "run")) == {"removed": 1}
    assert names() == ["run/a.pt", "run2/c.pt"]


def test_a_glob_does_not_match_the_folders_above_the_root(tmp_path, place, names):
    place("scratch/models/a.pt")
    modelindex.crawl(tmp_path / "scratch/models", exclude="scratch/**")
    assert names() == ["scratch/models/a.pt"]


def test_hidden_and_ignored_folders_are_crawled(tmp_path, place, names):
    place(".cache/a.pt"), place(".gitignore", b"*.pt\n")
    modelindex.crawl(tmp_path)
    assert names() == [".cache/a.pt"]


def test_the_names_of_one_file_share_an_id_and_count_once(tmp_path, place, sql, cli):
    model = place("a.pt")
    (tmp_path / "soft.pt").symlink_to(model), (tmp_path / "hard.pt").hardlink_to(model), place("copy.pt")
    modelindex.crawl(tmp_path)
    assert sql("SELECT count(*), count(DISTINCT file_id) FROM artifacts") == [(4, 2)]
    (summary,) = json.loads(cli("query", "summary", "--format", "json").stdout)
    assert summary["size_bytes"] == 2 * model.stat().st_size


def test_links_to_folders_are_entered_on_request_and_loops_end(tmp_path, place, names, sql):
    place("outside/a.pt"), place("root/b.pt")
    (tmp_path / "root/link").symlink_to("../outside"), (tmp_path / "root/loop").symlink_to(".")
    modelindex.crawl(tmp_path / "root")
    assert names() == ["root/b.pt"]
    assert sql("SELECT count(*) FROM files WHERE role = 'skipped' AND note LIKE '%--follow-links%'") == [(1,)]
    modelindex.crawl(tmp_path / "root", follow_links=True)
    assert names() == ["root/b.pt", "root/link/a.pt"]
    assert changes(modelindex.crawl(tmp_path / "root")) == {}


def test_a_name_that_is_not_utf8_is_escaped_and_can_be_given_back(tmp_path, place, names, cli):
    place(os.fsdecode(b"mod\xe8le.pt")), place(r"back\xe8.pt")
    modelindex.crawl(tmp_path)
    assert names() == [r"back\x5cxe8.pt", r"mod\xe8le.pt"]
    for name in [*names(), *os.listdir(tmp_path)]:  # noqa: PTH208
        assert "torch_checkpoint" in cli("inspect", tmp_path / name).stdout
    assert modelindex.crawl(tmp_path).files_read == 0


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (bytes(5000), "zeros"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 5\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><title>403</title>", "web page"),
    ],
)
def test_what_stands_in_for_a_model_is_damaged_under_a_models_name_only(tmp_path, place, sql, content, cause):
    place("model.pt", content), place("notes.txt", content), place("._model.pt", content)
    modelindex.crawl(tmp_path)
    ((name, format, status, error),) = sql("SELECT parse_filename(path), format, status, error FROM artifacts")
    assert (name, format, status) == ("model.pt", None, "damaged")
    assert cause in error


def test_dangling_links_and_fifos_become_rows(tmp_path, sql):
    (tmp_path / "lost.pt").symlink_to("nowhere"), (tmp_path / "lost.txt").symlink_to("nowhere")
    os.mkfifo(tmp_path / "pipe.pt")
    modelindex.crawl(tmp_path)
    assert sql("SELECT parse_filename(path), role, note FROM files ORDER BY 1") == [
        ("lost.pt", "artifact", "a symlink to a file that does not exist"),
        ("lost.txt", "skipped", "a symlink to a file that does not exist"),
        ("pipe.pt", "skipped", "a FIFO, not a regular file"),
    ]
    assert sql("SELECT status FROM artifacts") == [("unreadable",)]
    (tmp_path / "nowhere").write_bytes((FIXTURES / "torch/lite.ptl").read_bytes())
    modelindex.crawl(tmp_path)
    assert sql("SELECT DISTINCT status FROM artifacts") == [("ok",)]


def test_what_may_not_be_read_removes_nothing(tmp_path, place, cli, sql, bound_by_permissions):
    place("closed/a.pt"), place("weights")
    modelindex.crawl(tmp_path)
    (tmp_path / "closed").chmod(0), (tmp_path / "weights").chmod(0)
    cli("crawl", tmp_path, **bound_by_permissions)
    assert sql("SELECT status, error FROM artifacts ORDER BY path") == [
        ("ok", None),
        ("unreadable", "permission denied"),
    ]
    assert sql("SELECT note FROM files WHERE unread") == [("the folder cannot be listed: permission denied",)]
    (tmp_path / "closed").chmod(0o755), (tmp_path / "weights").chmod(0o644)
    assert changes(modelindex.crawl(tmp_path)) == {"modified": 1}
    assert sql("SELECT role, count(*) FROM files GROUP BY ALL") == [("artifact", 2)]


def test_a_file_that_changes_while_it_is_read_is_tried_again(tmp_path, place, sql):
    model, stop = place("a.pt"), threading.Event()

    def keep_touching():
        while not stop.is_set():
            os.utime(model)

    toucher = threading.Thread(target=keep_touching)
    toucher.start()
    try:
        assert any(modelindex.crawl(tmp_path).unreadable for _ in range(20))
    finally:
        stop.set(), toucher.join()
    assert sql("SELECT error FROM artifacts") == [("the file changed while it was read",)]
    assert modelindex.crawl(tmp_path).ok == 1


def test_a_missing_or_emptied_root_stops_the_crawl_until_it_is_forgotten(tmp_path, place, cli, names):
    place("nfs/a.pt"), place("local/b.pt")
    modelindex.crawl([tmp_path / "nfs", tmp_path / "local"])
    (tmp_path / "nfs/a.pt").unlink()
    assert "is empty, but the warehouse knows" in cli("crawl", tmp_path / "nfs", exit=2).stderr
    shutil.rmtree(tmp_path / "nfs")
    assert "does not exist" in cli("crawl", tmp_path / "local", tmp_path / "nfs", exit=2).stderr
    assert names() == ["local/b.pt", "nfs/a.pt"]
    assert "knows nothing" in cli("forget", tmp_path / "nf", exit=2).stderr
    assert "Removed 1 model " in cli("forget", tmp_path / "nfs").stdout
    assert names() == names("files") == ["local/b.pt"]


def test_a_lost_mount_removes_nothing(tmp_path, place, in_own_mounts, names, sql):
    place("root/local.pt"), (tmp_path / "root/nfs").mkdir()
    in_own_mounts("mount -t tmpfs none root/nfs; cp root/local.pt root/nfs/far.pt; modelindex crawl root")
    for _ in range(2):
        assert changes(modelindex.crawl(tmp_path / "root")) == {}
        assert names() == ["root/local.pt", "root/nfs/far.pt"]
        assert sql("SELECT parse_filename(path) FROM files WHERE unread AND note LIKE '%mount point%'") == [("nfs",)]
    modelindex.forget(tmp_path / "root/nfs")
    modelindex.crawl(tmp_path / "root")
    assert names("files") == ["root/local.pt"]


@pytest.mark.parametrize("root", ["nfs/team/models", "link/models"])
def test_a_lost_mount_above_a_root_removes_nothing(tmp_path, place, in_own_mounts, names, root):
    place("a.pt"), place("nfs/team/models/stray.txt", b"x"), (tmp_path / "link").symlink_to("nfs/team")
    in_own_mounts(f"mount -t tmpfs none nfs; mkdir -p nfs/team/models; cp a.pt {root}; modelindex crawl {root}")
    for _ in range(2):
        assert changes(modelindex.crawl(tmp_path / root)) == {}
        (finding,) = modelindex.check(rules="unread").findings
        assert f"{tmp_path}/nfs was a mount point" in finding.message
    modelindex.forget(finding.path)
    modelindex.crawl(tmp_path / root)
    assert names("files") == [f"{root}/stray.txt"]


@pytest.mark.parametrize("remedy", ["--allow-removal", "forget"])
def test_most_of_a_large_root_is_removed_only_when_confirmed(tmp_path, place, cli, names, remedy):
    place("kept.pt", "lite.ptl"), [place(f"runs/{number}.pt") for number in range(20)]
    modelindex.crawl(tmp_path)
    shutil.rmtree(tmp_path / "runs")
    assert changes(modelindex.crawl(tmp_path)) == {}
    (finding,) = modelindex.check(rules="unread").findings
    assert "20 of its 21 models are missing" in finding.message
    if remedy == "forget":
        modelindex.forget(tmp_path / "runs")
        modelindex.crawl(tmp_path)
    else:
        assert remedy in finding.message
        assert "20 removed" in cli("crawl", tmp_path, remedy).stdout
    assert names("files") == ["kept.pt"]


def test_the_warehouse_is_never_crawled(tmp_path, place, cli):
    place("a.pt")
    for _ in range(2):
        assert modelindex.crawl(tmp_path, tmp_path / "warehouse").files == 1
    assert "inside the warehouse" in cli("crawl", tmp_path, "-w", tmp_path, exit=2).stderr


@pytest.mark.parametrize("seen_by", ["its own root", "forget"])
def test_a_companions_change_is_not_lost_to_a_crawl_that_leaves_out_its_model(tmp_path, sql, seen_by):
    folder = shutil.copytree(FIXTURES / "other/distributed", tmp_path / "checkpoint")
    shard = folder / "__0_0.distcp"
    modelindex.crawl(folder)
    os.truncate(shard, 100)
    if seen_by == "forget":
        shard.unlink()
        modelindex.forget(shard)
    else:
        modelindex.crawl(shard)
    assert modelindex.crawl(folder).modified == 1
    assert sql("SELECT status FROM artifacts") == [("damaged",)]
    assert modelindex.crawl(folder).files_read == 0
