"""A copy of the folder is usable, whenever it was made."""

import itertools
import os
import shutil
import subprocess
import sys
from contextlib import chdir, suppress
from pathlib import Path

import duckdb
import modelindex
import pytest
from modelindex.warehouse import writer

COUNTS = (
    "SELECT (SELECT count(*) FROM artifacts) = last_crawl(), (SELECT count(DISTINCT path) FROM tensors) = last_crawl()"
)
NIGHTS = """
import shutil, sys, modelindex
from modelindex.warehouse import writer
writer._MOST_SEGMENTS = 2
for night in range(2, 14):
    shutil.copy(f"{sys.argv[1]}/1.pt", f"{sys.argv[1]}/{night}.pt")
    modelindex.crawl(sys.argv[1], jobs=1)
"""


def assert_usable(copy, models):
    """Each crawl has added one model."""
    with modelindex.connect(copy) as connection, chdir(copy):
        assert connection.execute(COUNTS).fetchall() == [(True, True)]
        assert duckdb.connect().execute(Path("tables.sql").read_text()).execute(COUNTS).fetchall() == [(True, True)]
    crawl = modelindex.crawl(models, copy, jobs=1)
    with modelindex.connect(copy, as_of=1) as first:
        assert first.execute(COUNTS).fetchall() == [(True, True)]
    assert (crawl.models, crawl.modified) == (len(list(models.iterdir())), 0)


@pytest.mark.parametrize("tool", [["cp", "-a"], ["rsync", "-a"]], ids=["cp", "rsync"])
def test_real_tools_during_crawls_and_compactions(tmp_path, place, scratch_warehouse, tool):
    if not shutil.which(tool[0]):
        pytest.skip(f"{tool[0]} is not installed")
    models = place("models/1.pt").parent
    modelindex.crawl(models)
    copies = {}
    with subprocess.Popen([sys.executable, "-c", NIGHTS, models]) as nights:
        for number in itertools.takewhile(lambda _: nights.poll() is None, itertools.count()):
            copy = tmp_path / f"copy{number}"
            subprocess.run([*tool, f"{scratch_warehouse}/", copy], capture_output=True, check=False)  # drafts vanish
            names = [path.name for path in (copy / "commits").iterdir()]
            if copies.setdefault(len(names), copy) != copy:
                shutil.rmtree(copy)
    assert (nights.returncode, len(copies) > 3) == (0, True)
    for copy in copies.values():
        assert_usable(copy, models)


def test_folders_listed_at_one_moment_and_files_read_at_any_later_one(tmp_path, place, scratch_warehouse, monkeypatch):
    """A tool lists before it reads. Between two renames or deletions it can see nothing new but a draft's files."""
    monkeypatch.setattr(writer, "_MOST_SEGMENTS", 2)
    models, moments = place("models/1.pt").parent, []
    modelindex.crawl(models)

    def remember():
        moments.append(shutil.copytree(scratch_warehouse, tmp_path / f"moment{len(moments)}"))

    with monkeypatch.context() as patch:
        for name in ("rename", "unlink"):
            act = getattr(os, name)
            patch.setattr(os, name, lambda *paths, act=act: (remember(), act(*paths)))
        for night in (2, 3):
            place(f"models/{night}.pt")
            modelindex.crawl(models)
    remember()
    assert len(moments) >= 5
    for listed, read in itertools.combinations_with_replacement(moments, 2):
        copy = tmp_path / f"{listed.name}-{read.name}"
        for name in (path.relative_to(listed) for path in listed.rglob("*") if path.is_file()):
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):
                shutil.copy(read / name, copy / name)
        assert_usable(copy, models)
