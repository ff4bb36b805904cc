"""A warehouse, outputs and baselines in a bucket of a real S3 server."""

import json
import multiprocessing
import os
import random
import re
import shutil
import subprocess
import sys
import textwrap
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from pathlib import Path

import duckdb
import modelindex
import pytest
from fleets import FIXTURES
from modelindex.errors import BusyError
from modelindex.outputs import require_replaceable
from modelindex.storage.cloud import retries
from modelindex.storage.urls import Url
from modelindex.warehouse import backend, writer
from modelindex.warehouse.store import Store

pytestmark = pytest.mark.services

KILLS = int(os.environ.get("KILLS", "4"))
MODELS = 3
FORMATS = {"torch_lite": "lite.ptl", "torchscript": "script.pt"}


@pytest.fixture(autouse=True)
def warehouse(proxy, tmp_path):
    """`proxy` restores the environment."""
    url = Url(f"s3://models/{uuid.uuid4().hex}") / "warehouse"
    os.environ.update(MODELINDEX_WAREHOUSE=url, MODELINDEX_CACHE=str(tmp_path / "cache"))
    return url


@pytest.fixture
def fill(place):
    """Makes every model one format, and gives their folder."""

    def write(format):
        for number in range(MODELS):
            path = place(f"models/{number}.pt", FORMATS[format])
        return path.parent

    return write


@pytest.fixture
def models(fill):
    modelindex.crawl(folder := fill("torch_lite"), jobs=1)
    return folder


def empty_cache():
    os.environ["MODELINDEX_CACHE"] += "-new"


def state(connection=None):
    """The format of all models, once every table is seen to agree on it."""
    query = """
        SELECT format, count(*), (SELECT count(*) FROM files), sum(tensor_count) - (SELECT count(*) FROM tensors),
        (SELECT count(*) FROM members WHERE name = 'bytecode.pkl'), (SELECT arg_max(formats, crawl_id) FROM crawls)
        FROM artifacts GROUP BY format"""
    ((format, *counts),) = (connection or modelindex.connect()).execute(query).fetchall()
    assert counts == [MODELS, MODELS, 0, MODELS * (format == "torch_lite"), {format: MODELS}]
    return format


def leftovers(warehouse):
    store = Store()
    named = {name for commit in store.commit_numbers() for name in store.manifest(commit).files()}
    return (warehouse / "commits").list_objects().keys() - named


def crawl_and_compact(models, environment):
    os.environ.update(environment)
    writer._MOST_SEGMENTS = 1
    modelindex.crawl(models, jobs=1)


def test_a_killed_crawl_leaves_the_old_state_or_the_new(models, fill, proxy, warehouse, tmp_path):
    """Each is killed as the server gets one of its requests, or just after."""
    forks, rng, moments = multiprocessing.get_context("forkserver"), random.Random(1), Counter()
    forks.set_forkserver_preload(
        ["modelindex.crawler.shards", "modelindex.storage.cloud.s3", "duckdb", "pyarrow.parquet", "pytest"]
    )

    def run(format, last_request):
        proxy.reset()
        crawl = forks.Process(target=crawl_and_compact, args=(fill(format), dict(os.environ)))
        crawl.start()
        while crawl.is_alive() and len(proxy.requests) < last_request:
            time.sleep(0.002)
        crawl.kill()
        crawl.join()
        assert crawl.exitcode in (0, -9)
        return crawl.exitcode

    run("torchscript", sys.maxsize)
    requests, old = len(proxy.requests), state()
    assert Store().manifest().history
    while moments.total() < KILLS:
        (new,) = FORMATS.keys() - {old}
        is_killed, now = run(new, rng.randint(1, requests)), state()
        if is_killed:
            moments["before" if now == old else "compacting" if Store().manifest().segments > 1 else "after"] += 1
            print(dict(moments), flush=True)
        old = now
    modelindex.crawl(fill("torch_lite"), jobs=1)
    empty_cache()
    assert (state(), leftovers(warehouse)) == ("torch_lite", set())


def test_of_two_writers_one_commits_and_readers_keep_their_snapshot(models, fill, warehouse):
    early = modelindex.connect()

    def overtake(*_):
        if Store().manifest().crawl_id == 1:
            modelindex.crawl(fill("torchscript"), jobs=1)

    with pytest.raises(BusyError, match="meanwhile"):
        modelindex.crawl(models, jobs=1, full=True, progress=overtake)
    assert (state(early), state(), bool(leftovers(warehouse))) == ("torch_lite", "torchscript", True)
    modelindex.crawl(models)
    assert not leftovers(warehouse)


def test_of_many_puts_at_once_one_wins(warehouse):
    with ThreadPoolExecutor(3) as pool:
        for name in map(str, range(3)):
            won = list(pool.map((warehouse / name).create, [b"%d" % number for number in range(3)]))
            assert (sum(won), (warehouse / name).read_bytes()) == (1, b"%d" % won.index(True))


def test_a_crawl_outlasts_a_commit_that_is_no_crawl(models, fill):
    def commit_rows(*_):
        with writer.writing(Store()) as transaction:
            transaction.commit_rows()

    modelindex.crawl(fill("torchscript"), jobs=1, progress=commit_rows)
    empty_cache()
    assert (state(), state(modelindex.connect(as_of=1))) == ("torchscript", "torch_lite")


def test_a_commit_whose_answer_was_lost_counts(models, monkeypatch):
    create = Url.create
    monkeypatch.setattr(Url, "create", lambda url, content: create(url, content) and create(url, content))
    assert modelindex.crawl(models).crawl_id == Store().manifest().commit == 2


def test_a_failed_upload_costs_only_that_crawl(models, fill, proxy, monkeypatch):
    monkeypatch.setattr(retries, "FIRST_PAUSE", 0)
    for status, message in [(403, "may write there"), (500, "answers 500")]:
        proxy.answer = lambda line, status=status: (status, "") if re.match("PUT .*tensors", line) else None
        with pytest.raises(modelindex.WarehouseError, match=message):
            modelindex.crawl(fill("torchscript"), jobs=1)
    assert state() == "torch_lite"


def test_a_night_without_change_and_without_a_cache_takes_a_few_requests(models, proxy, cli):
    empty_cache()
    proxy.reset()
    done = cli("crawl", models, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert not re.search(r"\| +(duckdb|pyarrow)$", done.stderr, re.M)
    assert len(proxy.requests) <= 8 and "parquet" not in str(proxy.requests)
    state()
    proxy.reset()
    state()
    assert len(proxy.requests) == 2


def test_replaced_parts_go_after_the_grace_period_and_nothing_else_does(models, fill, warehouse, monkeypatch):
    monkeypatch.setattr(writer, "_MOST_SEGMENTS", 1)
    modelindex.crawl(fill("torchscript"), jobs=1)
    (warehouse / "commits/00000001/notes.txt").upload(b"mine")
    monkeypatch.setattr(backend, "GRACE_SECONDS", -60)
    modelindex.crawl(models)
    assert (warehouse / "commits").list_objects().keys() == Store().manifest().files() | {"00000001/notes.txt"}
    empty_cache()
    assert (state(), state(modelindex.connect(as_of=1))) == ("torchscript", "torch_lite")


@pytest.mark.parametrize("harm", ["lost", "flipped"])
def test_a_crawl_mends_what_queries_refuse(models, warehouse, harm):
    part = warehouse / "commits" / Store().manifest().parts["tensors"][0].name
    part.parent.delete([part.name]) if harm == "lost" else part.upload(b"Q" + part.read_bytes()[1:])
    with pytest.raises(modelindex.WarehouseError, match=r"is damaged.*tensors"):
        modelindex.connect()
    assert modelindex.crawl(models, jobs=1).files_read == MODELS
    assert state() == "torch_lite"


def test_a_corrupt_cache_is_no_damage(models, tmp_path):
    for path in tmp_path.glob("cache/*/object-*"):
        path.write_bytes(b"rot")
    assert state() == "torch_lite"


def test_copies_between_a_bucket_and_a_folder_work(models, warehouse, tmp_path, sql):
    for name in warehouse.list_objects():
        (tmp_path / "copy" / name).parent.mkdir(parents=True, exist_ok=True)
        (warehouse / name).download(tmp_path / "copy" / name)
    with chdir(tmp_path / "copy"):
        assert state(duckdb.connect().execute(Path("tables.sql").read_text())) == "torch_lite"
    assert modelindex.crawl(models, tmp_path / "copy").unchanged == MODELS

    released, url = FIXTURES / "warehouses/1", warehouse.parent / "released"
    for path in filter(Path.is_file, released.rglob("*")):
        (url / str(path.relative_to(released))).upload(path)
    ((count,),) = sql("SELECT count(*) FROM artifacts", warehouse=released)
    modelindex.crawl(models, url, jobs=1)
    assert sql("SELECT count(*) FROM artifacts", warehouse=url) == [(count + MODELS,)]


def test_a_warehouse_below_its_root_is_not_crawled_and_a_path_holds_a_url(warehouse, tmp_path):
    (warehouse.parent / "a.pt").upload(FIXTURES / "torch/state_dict.pt")
    with chdir(tmp_path):
        assert [modelindex.crawl(warehouse.parent, Path(warehouse), jobs=1).files for _ in range(2)] == [1, 1]
    assert [path.name for path in tmp_path.iterdir()] == ["cache"]
    with pytest.raises(modelindex.UsageError, match="inside the warehouse"):
        modelindex.crawl(warehouse / "commits")


def test_outputs_replace_earlier_results_and_nothing_else(models, warehouse, cli):
    top = warehouse.parent
    (top / "a.json").upload(FIXTURES / "torch/state_dict.pt")
    (top / "config.json").upload(b"{}")
    modelindex.check(baseline=top / "known.json", write_baseline=True)
    kept = {"a.json": "a model", "config.json": "goes with", "known.json": "a baseline"}
    for name, kind in (kept | dict.fromkeys(["warehouse/lock", "warehouse/commits/00000002/x"], "warehouse")).items():
        with pytest.raises(modelindex.UsageError, match=kind):
            require_replaceable(top / name)
    assert "is a model" in cli("query", "summary", "-o", top / "a.json", exit=2).stderr
    (top / "n.json").upload(b"[]")
    cli("query", "SELECT count(*) AS n FROM artifacts", "-o", top / "n.json")
    assert json.loads((top / "n.json").read_bytes()) == [{"n": MODELS}]


def test_an_export_is_marked_once_it_is_whole(models, warehouse, proxy, cli, tmp_path):
    out = warehouse.parent / "tables"
    (out / "_SUCCESS").upload(b"")
    proxy.reset()
    cli("export", "--format", "parquet", "-o", out)
    changes = [line for line in proxy.requests if not line.startswith(("GET", "HEAD"))]
    assert "delete" in changes[0].lower() and changes[-1].endswith("_SUCCESS")
    (out / "artifacts/artifacts.parquet").download(tmp_path / "a.parquet")
    assert len(duckdb.read_parquet(str(tmp_path / "a.parquet")).fetchall()) == MODELS


def test_the_manuals_cronjob(tmp_path):
    section = (Path(__file__).parents[2] / "docs/nightly.md").read_text().split("## Kubernetes")[1]
    job, first = re.findall(r"^```(?:yaml|sh)\n(.*?)^```", section, re.M | re.S)[:2]
    assert "volume" not in job
    nightly = textwrap.dedent(job.partition("- |\n")[2])
    os.environ.update(re.findall(r"name: (\w+)\n +value: (\S+)", job))
    (tmp_path / "pod").mkdir()

    def run(script):
        prelude = f'modelindex() {{ "{sys.executable}" -P -m modelindex "$@"; }}\n'
        done = subprocess.run(["sh", "-ec", prelude + script], cwd=tmp_path / "pod", capture_output=True, text=True)
        shutil.rmtree(tmp_path / "cache")
        assert done.returncode in (0, 1) and "Traceback" not in done.stderr, done.stderr
        return done

    cut = (FIXTURES / "torch/state_dict.pt").read_bytes()[:900]
    Url("s3://ml-models/old.pt").upload(cut)
    assert run(first).returncode == 0
    Url("s3://ml-models/new.pt").upload(cut[:800])
    night = run(nightly)
    assert (night.returncode, "new.pt" in night.stdout, "old.pt" in night.stdout) == (1, True, False)
    assert Url("s3://ml-index/fleet.html").read_bytes().lower().startswith(b"<!doctype html")
    assert not list((tmp_path / "pod").iterdir())
