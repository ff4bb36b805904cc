"""Flat tables, as other tools read them."""

import duckdb
import modelindex
import pandas as pd
import polars as pl
import pytest
from modelindex.reports import tables
from modelindex.schema import TABLES


@pytest.fixture
def fleet(tmp_path, place):
    place("models/old/legacy.pt", "legacy.pth")
    place("models/cut.pt").write_bytes(b"PK\3\4")
    for night in range(2):
        place("models/nightly.pt", ["lite.ptl", "script.pt"][night % 2])
        modelindex.crawl(tmp_path / "models")


def test_every_tool_counts_as_connect_does_after_a_compaction(fleet, tmp_path, place, cli, sql):
    for night in range(28):
        place("models/nightly.pt", ["lite.ptl", "script.pt"][night % 2])
        modelindex.crawl(tmp_path / "models")
    cli("export", "--format", "parquet", "-o", tmp_path / "out")
    cli("export", "-o", tmp_path / "out.duckdb")
    expected = {table: sql(f"SELECT count(*) FROM {table}")[0][0] for table in TABLES}
    expected["findings"] = len(modelindex.check().findings)
    assert expected["findings"] and expected["artifacts"] == 3
    assert {path.name for path in (tmp_path / "out").iterdir()} == expected.keys()
    with duckdb.connect(tmp_path / "out.duckdb", read_only=True) as database:
        for table, count in expected.items():
            folder = tmp_path / "out" / table
            found = [pd.read_parquet(folder), pl.read_parquet(folder), database.sql(f"FROM {table}").fetchall()]
            assert list(map(len, found)) == [count] * 3


def test_a_fingerprint_stays_an_integer_in_pandas(fleet, tmp_path, cli, sql):
    expected = {fingerprint for (fingerprint,) in sql("SELECT fingerprint FROM tensors")}
    assert None in expected and len(expected) > 1
    cli("export", "--format", "parquet", "-o", tmp_path / "out")
    cli("query", "FROM tensors", "-o", tmp_path / "one.parquet")
    for path in ("out/tensors", "one.parquet"):
        assert set(pd.read_parquet(tmp_path / path).fingerprint.dropna()) == expected - {None}


def test_a_failure_leaves_the_last_export_whole(fleet, tmp_path):
    out = tmp_path / "out"
    with modelindex.connect() as connection:
        tables.write_parquet_folder(connection, {"a": "SELECT 1 AS n"}, out)
        tables.write_database(connection, {"a": "SELECT 1 AS n"}, out / "x.duckdb")
        before = {path: path.is_file() and path.read_bytes() for path in out.rglob("*")}
        for write, target in [(tables.write_parquet_folder, out), (tables.write_database, out / "x.duckdb")]:
            with pytest.raises(duckdb.Error, match="midway"):
                write(connection, {"a": "SELECT 2 AS n", "b": "SELECT error('midway')::INT AS n"}, target)
    assert {path: path.is_file() and path.read_bytes() for path in out.rglob("*")} == before


def test_an_export_is_swapped_whole_unless_its_folder_holds_other_files(fleet, tmp_path):
    out = tmp_path / "out"

    def export(number):
        tables.write_parquet_folder(connection, dict.fromkeys(["files", "tensors"], f"SELECT {number} AS n"), out)
        assert duckdb.sql(f"FROM '{out}/**/*.parquet'").fetchall() == [(number,)] * 2
        return out.stat().st_ino, {path.name for path in out.iterdir()} - {"files", "tensors"}

    with modelindex.connect() as connection:
        first, second = export(1), export(2)
        assert first[0] != second[0] and not second[1]
        (out / "notes.txt").write_text("mine")
        assert export(3) == (second[0], {"notes.txt", "_SUCCESS"})
    assert not list(tmp_path.glob(".draft*"))


def test_a_path_narrows_it_and_a_new_export_replaces_the_last(fleet, tmp_path, cli):
    for options in ([], ["--path", "*/old/*"]):
        cli("export", "-o", tmp_path / "out.duckdb", *options)
    paths = "SELECT path FROM artifacts UNION SELECT path FROM tensors UNION SELECT path FROM findings"
    assert duckdb.connect(tmp_path / "out.duckdb").sql(paths).fetchall() == [(str(tmp_path / "models/old/legacy.pt"),)]


def test_a_query_into_a_duckdb_file(fleet, tmp_path, cli):
    cli("query", "SELECT count(*), $word FROM artifacts", "-p", "word=it's", "-o", tmp_path / "x.duckdb")
    assert duckdb.connect(tmp_path / "x.duckdb").sql("FROM result").fetchall() == [(3, "it's")]
