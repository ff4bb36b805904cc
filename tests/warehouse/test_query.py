import csv
import io
import json
import pickle
import subprocess
import sys

import modelindex
import numpy as np
import pyarrow.parquet as pq
import pytest
from modelindex.reports.rows import write_rows
from modelindex.warehouse.queries import run_query, saved_queries


@pytest.fixture(autouse=True)
def fleet(tmp_path, place):
    for name in ("lite.ptl", "lite_v5.ptl", "lite_optimized.ptl", "state_dict.pt", "whole_module.pt"):
        place(f"models/{name}", name)
    place("models/copy.pt", "state_dict.pt")
    modelindex.crawl(tmp_path / "models")


def saved(name, /, **parameters):
    with modelindex.connect() as connection:
        return run_query(connection, name, parameters).to_arrow_table().to_pylist()


def name_of(path):
    return path.rpartition("/")[2]


@pytest.mark.parametrize("query", saved_queries().values(), ids=lambda query: query.name)
def test_every_saved_query_runs_and_is_listed(query):
    needed = {name: "*" for name, parameter in query.parameters.items() if parameter.default is None}
    assert isinstance(saved(query.name, **needed), list)
    assert query.summary.endswith(".")


def test_the_saved_queries_answer(tmp_path):
    assert {row["format"]: row["models"] for row in saved("summary")} == {"torch_lite": 3, "torch_checkpoint": 3}
    assert [(row["bytecode_version"], row["models"]) for row in saved("bytecode-versions")] == [(5, 1), (8, 2)]
    assert [name_of(row["path"]) for row in saved("uses-operator", operator="prepacked::conv*")] == [
        "lite_optimized.ptl"
    ]
    assert {row["operator"] for row in saved("uses-operator", operator="aten::mean")} == {"aten::mean.dim"}
    union = {row["operator"] for row in saved("operator-union", path="*optimized*")}
    assert union == {operator.name for operator in modelindex.inspect(tmp_path / "models/lite_optimized.ptl").operators}
    largest = max((tmp_path / "models").iterdir(), key=lambda path: path.stat().st_size)
    assert [row["path"] for row in saved("largest", limit="1")] == [str(largest)]
    assert [list(map(name_of, row["paths"])) for row in saved("duplicates")] == [["copy.pt", "state_dict.pt"]]
    assert {row["dtype"] for row in saved("dtypes")} == {"float32", "int64"}
    assert [row["models"] for row in saved("imports", name="torch.nn.modules.conv.*")] == [1]
    assert len(saved("changes")) == 6
    modelindex.crawl(tmp_path / "models")
    assert (len(saved("changes")), len(saved("changes", crawl="1"))) == (0, 6)


@pytest.mark.parametrize("glob", ["lite_optimized.ptl", "models/*_{optimized,none}.ptl", "./models/lite_o*"])
def test_a_path_is_matched_as_by_exclude_and_export(in_tmp_path, glob):
    assert saved("operator-union", path=glob) == saved("operator-union", path="*optimized*") != []


def test_no_argument_lists_queries_and_tables(cli, tmp_path):
    listing = cli("query", "-w", tmp_path / "none").stdout
    assert "uses-operator" in listing
    assert "weights_fingerprint" in listing


def test_json_is_strict_and_keeps_every_column(cli):
    query = "SELECT 'nan'::DOUBLE a, 1.50 a, 2::HUGEINT ** 0 b, sum(1) c, TIMESTAMPTZ '2027-01-02 03:04:05+00' d, [1] e"
    rows = json.loads(cli("query", query, "--format", "json").stdout, parse_constant=pytest.fail)
    assert rows == [{"a": None, "a_1": 1.5, "b": 1, "c": 1, "d": "2027-01-02T03:04:05Z", "e": [1]}]
    assert json.loads(cli("query", "SELECT 1 WHERE false", "--format", "json").stdout) == []


def test_the_format_follows_the_outputs_suffix(cli, tmp_path):
    for suffix in ("parquet", "jsonl", "csv"):
        cli("query", "FROM tensors", "-o", tmp_path / f"out.{suffix}")
    count = pq.read_table(tmp_path / "out.parquet").num_rows
    assert count == len([json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]) > 40
    assert count == len(list(csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text()))))


def test_sql_on_stdin_takes_parameters_and_a_byte_order_mark(cli):
    query = "\ufeff-- déjà\r\nSELECT count(*) AS n FROM artifacts WHERE bytecode_version < $below;\r\n"
    assert cli("query", "-", "--param", "below=8", "--format", "csv", input=query).stdout == "n\n1\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["SELECT nope FROM artifacts"], '"nope" not found'),
        (["sumary"], "Did you mean summary?"),
        (["uses-operator"], "needs --param operator="),
        (["largest", "--param", "limt=1"], "no parameter limt"),
        (["largest", "--param", "limit"], "NAME=VALUE"),
        (["summary", "--format", "parquet"], "--output"),
    ],
)
def test_a_mistake_is_one_message(cli, arguments, message):
    assert message in cli("query", *arguments, exit=2).stderr


def test_a_failed_query_leaves_the_old_output(cli, tmp_path):
    out = tmp_path / "out.csv"
    out.write_text("old")
    cli("query", "SELECT CASE WHEN i = 900000 THEN error('late') END FROM range(1000000) t(i)", "-o", out, exit=2)
    assert out.read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["models", "out.csv"]


def test_text_from_a_file_stays_text(cli, place, tmp_path):
    model = place("models/odd.pkl", pickle.dumps({"=cmd()": np.ones(1), "\x1b[31mred\u202e": np.ones(1)}))
    modelindex.crawl(tmp_path / "models")
    query = "SELECT name FROM tensors WHERE path LIKE '%odd%' ORDER BY name"
    assert cli("query", query, "--format", "csv").stdout == "name\n\\x1b[31mred\\u202e\n'=cmd()\n"
    for done in (cli("query", query), cli("inspect", model), cli("show-pickle", model)):
        assert "\\x1b[31mred\\u202e" in done.stdout


def test_a_closed_pipe_is_no_error():
    command = f'"{sys.executable}" -m modelindex query "FROM range(1000000)" --format csv | head -1'
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("range\n", "")


def test_the_name_of_a_file_of_sql_is_answered_with_the_way_to_run_it(cli):
    assert "query - < mine.sql" in cli("query", "mine.sql", exit=2).stderr


def test_one_huge_cell_does_not_widen_every_line(cli):
    lines = cli("query", "SELECT repeat('x', if(i = 0, 100000, 1)) AS text, i FROM range(100) t(i)").stdout.splitlines()
    assert sorted(map(len, lines))[-2] < 300


@pytest.mark.parametrize("query", ["FROM artifacts", "FROM tensors", "largest", "duplicates"])
def test_tables_fit_a_terminal_of_80_columns(query, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80"), monkeypatch.setenv("NO_COLOR", "1")
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    with modelindex.connect() as connection:
        rows = run_query(connection, query)
        names = rows.columns
        write_rows(names, rows.iter_rows(), "table", terminal)
    assert max(map(len, terminal.getvalue().splitlines())) <= 80
    assert all(name in terminal.getvalue() for name in names[:2])
