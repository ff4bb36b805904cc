"""A DuckDB that knows nothing of modelindex sees the same tables as `connect`."""

import shutil
from contextlib import chdir
from pathlib import Path

import duckdb
import modelindex
from modelindex.schema import TABLES

RELEASED = Path(__file__).parents[1] / "fixtures/warehouses/1"


def stock():
    return duckdb.connect().execute(Path("tables.sql").read_text())


def tables(connection):
    found = {table: connection.sql(f"FROM {table} ORDER BY ALL") for table in TABLES}
    return {table: (rows.columns, rows.types, rows.fetchall()) for table, rows in found.items()}


def test_a_moved_copy_after_many_crawls_and_a_compaction(tmp_path, place, scratch_warehouse, tmp_path_factory):
    shutil.copytree(RELEASED, scratch_warehouse, dirs_exist_ok=True)
    for night in range(30):
        place("nightly.pt", ["lite.ptl", "script.pt"][night % 2])
        modelindex.crawl(tmp_path)
    expected = tables(modelindex.connect())
    assert {table for table, (_, _, rows) in expected.items() if not rows} <= {"sections", "waste"}
    with chdir(shutil.move(scratch_warehouse, tmp_path_factory.mktemp("copy") / "it's [1]")):
        assert tables(stock()) == expected


def test_a_session_is_a_snapshot_and_a_new_one_sees_the_newest_commit(tmp_path, place, scratch_warehouse):
    place("a.pt")
    modelindex.crawl(tmp_path)
    with chdir(scratch_warehouse):
        early, script = stock(), Path("tables.sql").read_bytes()
        place("b.pt")
        modelindex.crawl(tmp_path)
        shutil.copytree("commits/00000001", "commits/draft-0")
        assert Path("tables.sql").read_bytes() == script
        count = "SELECT count(*), last_crawl() FROM artifacts"
        assert [session.sql(count).fetchall() for session in (early, stock())] == [[(1, 1)], [(2, 2)]]


def test_a_users_own_file_of_that_name_stays(tmp_path, scratch_warehouse):
    scratch_warehouse.mkdir(exist_ok=True)
    (scratch_warehouse / "tables.sql").write_text("-- mine")
    modelindex.crawl(tmp_path)
    assert (scratch_warehouse / "tables.sql").read_text() == "-- mine"
