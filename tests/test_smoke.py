"""Each main command once, over every fixture. `make test-minimums` runs this on the oldest dependencies."""

import json
from pathlib import Path

import modelindex
import pytest
from checking import FIXTURES
from modelindex.warehouse.queries import run_query, saved_queries

pytestmark = pytest.mark.usefixtures("in_tmp_path")
LITE = FIXTURES / "torch/lite.ptl"


def test_a_nightly_run(cli, sql):
    cli("crawl", FIXTURES, "--checksum")
    assert sql("SELECT path FROM artifacts WHERE error_kind = 'internal'") == []
    runtimes = [f"--runtime={name}" for name in ("torch-lite==1.10", "torch==2.13", "executorch==0.6", "paddle==2.6")]
    summary = json.loads(cli("check", *runtimes, "--format", "json", exit=1).stdout)["summary"]
    assert summary["by_rule"]["incompatible-runtime"] > 0
    with modelindex.connect() as connection:
        for name, query in saved_queries().items():
            needed = {key: "aten::*" for key, it in query.parameters.items() if it.default is None}
            run_query(connection, name, needed).fetchall()
    assert "torch_lite" in cli("query", "summary").stdout
    assert "lite.ptl" in cli("export").stdout
    cli("report", "-o", "report.html")
    assert Path("report.html").read_text().rstrip().endswith("</html>")


def test_a_truncated_json_program_is_damaged():
    program = (FIXTURES / "paddle/mlp_pir/model.json").read_bytes()
    assert "truncated" in modelindex.inspect(program[: len(program) // 2]).error


def test_the_commands_for_one_model(cli):
    assert "torch_lite" in cli("inspect", LITE).stdout
    assert "bytecode_version" in cli("diff", FIXTURES / "torch/lite_v5.ptl", LITE, exit=1).stdout
    assert "torch-lite" in cli("runtime", "which", LITE).stdout
    assert "bytecode version is 8" in cli("check", LITE, "--runtime", "torch-lite==1.10", exit=1).stdout
    assert "weight" in cli("show-pickle", FIXTURES / "torch/state_dict.pt").stdout
    cli("graph", FIXTURES / "executorch/portable.etrecord", "-o", "graph.svg")
    assert "<svg" in Path("graph.svg").read_text()
