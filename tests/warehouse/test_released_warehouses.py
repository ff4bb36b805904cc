"""A warehouse that a release wrote opens, whole, in every later one, and can be carried on."""

import json
import shutil
from pathlib import Path

import modelindex
import pytest
from modelindex.reports.rows import to_json
from modelindex.warehouse.store import Store

RELEASED = Path(__file__).parents[1] / "fixtures/warehouses"


@pytest.fixture(params=sorted(folder.name for folder in RELEASED.iterdir()))
def answers(request, scratch_warehouse):
    shutil.copytree(RELEASED / request.param, scratch_warehouse, dirs_exist_ok=True)
    return json.loads((scratch_warehouse / "answers.json").read_text())


def assert_whole(answers, sql):
    for crawl, tables in answers.items():
        for table, (columns, rows) in tables.items():
            names = ", ".join(f'"{column}"' for column in columns)
            assert json.loads(to_json(sql(f"SELECT {names} FROM {table} ORDER BY ALL", as_of=crawl))) == rows, table


def test_every_table_and_its_history_opens(answers, sql):
    assert all(rows for _, rows in list(answers.values())[-1].values())
    assert_whole(answers, sql)


def test_it_takes_new_crawls_and_compactions(answers, sql, tmp_path, place):
    ((root, models),) = sql("SELECT roots[1], models FROM crawls WHERE crawl_id = last_crawl()")
    history = Store().manifest().history
    for _ in range(18):
        place("new.pt")
        modelindex.crawl(tmp_path)
    assert Store().manifest().history != history
    assert modelindex.forget(root).removed == models
    assert sql("SELECT path FROM files") == [(str(tmp_path / "new.pt"),)]
    assert_whole(answers, sql)


@pytest.mark.parametrize("answers", ["1"], indirect=True)
def test_check_says_which_models_an_older_release_read(answers, sql, tmp_path, place):
    ((root, sound),) = sql("SELECT roots[1], ok FROM crawls WHERE crawl_id = last_crawl()")
    place("new.pt")
    modelindex.crawl(tmp_path)
    (finding,) = (it for it in modelindex.check(rules="stale").findings if it.subject == "upgrade")
    assert finding.path == root
    assert f"read {sound} of its model files" in finding.message
