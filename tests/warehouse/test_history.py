"""Earlier states, what changed between them, and how long they are kept."""

import json
import os
import shutil
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import modelindex
import pytest
from modelindex.crawler import crawl as crawling
from modelindex.schema import TABLES
from modelindex.warehouse import backend
from modelindex.warehouse.store import Store

FIXTURES = Path(__file__).parents[1] / "fixtures"
VERSIONS = ["lite_v4.ptl", "lite_optimized.ptl", "script.pt"]


@pytest.fixture
def crawl_at(tmp_path, monkeypatch):
    """Crawls `tmp_path` as if at a moment, or a number of days ago."""

    def crawl(when, **options):
        moment = when if isinstance(when, datetime) else datetime.now(UTC) - timedelta(days=when)
        with monkeypatch.context() as patch:
            patch.setattr(crawling, "datetime", type("Clock", (), {"now": lambda _: moment}))
            return modelindex.crawl(tmp_path, **options)

    return crawl


def state(tables=TABLES, **options):
    with modelindex.connect(**options) as connection:
        return {table: connection.execute(f"FROM {table} ORDER BY ALL").fetchall() for table in tables}


def churn(place, night):
    os.utime(place("nightly.pt", VERSIONS[night % 3]), (night, night))
    visitor = place("visitor.pt")
    if night % 2:
        visitor.unlink()


def test_every_table_is_as_it_was_after_compactions(tmp_path, place):
    place("kept.pt")
    seen = {}
    for night in range(1, 37):
        churn(place, night)
        modelindex.crawl(tmp_path, full=night == 5)
        if night in (1, 2, 6, 17, 18, 35):
            seen[night] = state()
    assert len(Store().manifest().history["artifacts"]) == 2
    for night, tables in seen.items():
        assert state(as_of=night) == tables


@pytest.mark.parametrize(
    ("when", "crawl_id"),
    [
        ("2", 2),
        ("2026-03-01", 2),
        (date(2026, 3, 4), 2),
        ("2026-03-01T12:00", 1),
        ("2026-03-01 19:00", 2),
        ("2026-03-01T19:00+02:00", 1),
        ("2999-01-01", 3),
    ],
)
def test_as_of_takes_a_number_a_day_or_a_time(crawl_at, sql, when, crawl_id):
    for day, hour in [(1, 6), (1, 18), (5, 6)]:
        crawl_at(datetime(2026, 3, day, hour, tzinfo=UTC))
    assert sql("SELECT max(crawl_id) FROM crawls", as_of=when) == [(crawl_id,)]


@pytest.mark.parametrize(
    ("when", "cause"),
    [("0", "has crawl 1"), ("2", "has crawl 1"), ("1999-01-01", "no state"), ("yesterday", "give a crawl's number")],
)
def test_an_unknown_state_is_an_error(tmp_path, cli, when, cause):
    modelindex.crawl(tmp_path)
    assert cause in cli("query", "summary", "--as-of", when, exit=2).stderr


def test_a_copy_in_memory_holds_the_history_too(tmp_path, place, scratch_warehouse):
    for night in range(18):
        churn(place, night)
        modelindex.crawl(tmp_path)
    with modelindex.connect(as_of=1, in_memory=True) as connection:
        shutil.rmtree(scratch_warehouse)
        assert connection.execute("SELECT max(bytecode_version) FROM artifacts").fetchall() == [(4,)]


def test_what_changed_is_of_one_crawl(tmp_path, place, cli):
    place("same.pt")
    for version in ["lite_v4.ptl", "lite_v5.ptl", "lite_v7.ptl"]:
        place("model.ptl", version)
        modelindex.crawl(tmp_path)

    def bytecode(*options):
        found = json.loads(cli("query", "what-changed", "--format", "json", *options).stdout)
        assert {Path(row["path"]).name for row in found} <= {"model.ptl"}
        return [(row["before"], row["after"]) for row in found if row["name"] == "bytecode_version"]

    assert bytecode() == [("5", "7")]
    assert bytecode("-p", "crawl=2") == bytecode("--as-of", "2") == [("4", "5")]
    assert bytecode("-p", "path=*/same.pt") == []


def test_a_touched_model_or_companion_is_explained(tmp_path, place, sql):
    model, paddle = place("model.pt"), shutil.copytree(FIXTURES / "paddle/mlp", tmp_path / "mlp")
    modelindex.crawl(tmp_path)
    for path in (model, paddle / "model.pdiparams"):
        os.utime(path, (0, 0))
    modelindex.crawl(tmp_path, checksum=True)
    assert sql("SELECT path, aspect, name, change FROM differences ORDER BY aspect") == [
        (str(paddle / "model.pdmodel"), "companion", str(paddle / "model.pdiparams"), "changed"),
        (str(model), "file", "modified_at", "changed"),
    ]


def test_by_default_nothing_is_lost(place, crawl_at, sql):
    for night in range(20):
        churn(place, night)
        crawl_at(5000 - night)
    assert Store().manifest().history
    assert sql("SELECT max(bytecode_version) FROM artifacts", as_of=1) == [(4,)]


def test_a_period_keeps_every_state_within_it_and_drops_the_rest(tmp_path, place, crawl_at, sql, monkeypatch):
    place("kept.pt")
    for night in range(1, 21):
        churn(place, night)
        crawl_at(205 - 10 * night)
    current = [table for table in TABLES if table not in ("changes", "differences")]
    before = {night: state(current, as_of=night) for night in (18, 20)}
    differences = sql("FROM differences WHERE crawl_id >= 18 ORDER BY ALL")

    monkeypatch.setattr(backend, "GRACE_SECONDS", -1)
    modelindex.crawl(tmp_path, keep_history=20)
    assert {night: state(current, as_of=night) for night in before} == before
    assert state(current, as_of=datetime.now(UTC) - timedelta(days=20)) == before[18]
    assert sql("FROM differences ORDER BY ALL") == differences
    assert sql("SELECT count(*) FROM stored.artifacts WHERE path LIKE '%nightly.pt'") == [(4,)]
    assert sql("SELECT count(*) FROM stored.tensors") == sql("SELECT sum(tensor_count) FROM stored.artifacts")
    assert len(list(Store().backend.commits.glob("*/artifacts.*"))) == 2
    assert sql("SELECT count(*) FROM crawls") == [(21,)]
    with pytest.raises(modelindex.UsageError, match="has crawl 18"):
        modelindex.connect(as_of=17)


def test_the_period_is_remembered_until_it_is_lifted(tmp_path, place, cli):
    def nights(count):
        for night in range(count):
            place("model.ptl", VERSIONS[night % 3])
            modelindex.crawl(tmp_path)
        return Store().manifest().history_since

    cli("crawl", tmp_path, "--keep-history", "0d")
    since = nights(20)
    assert since > 16
    cli("crawl", tmp_path, "--keep-history", "forever")
    assert nights(20) == since


def test_a_fleet_that_stands_still_is_pruned_too_but_not_nightly(tmp_path, place):
    place("model.pt")
    for _ in range(20):
        modelindex.crawl(tmp_path, keep_history=0)
    manifest = Store().manifest()
    assert (manifest.history_since, manifest.commit) == (18, 21)


@pytest.mark.parametrize("period", ["-1", "3 months", "", "1.5"])
def test_a_period_that_is_none_is_refused_before_any_change(tmp_path, cli, period):
    assert "give a number of days" in cli("crawl", tmp_path, "--keep-history", period, exit=2).stderr
    assert Store().manifest() is None
