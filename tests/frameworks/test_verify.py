"""`verify`, its table and its rule."""

import os
import sys
from datetime import UTC, datetime
from pathlib import Path
from threading import Timer

import modelindex
import pytest
from checking import copy, edited_zip, found
from modelindex import Environment, UsageError
from modelindex.errors import BusyError
from modelindex.schema import Verification
from modelindex.warehouse.store import Store
from modelindex.warehouse.verifications import store_verifications
from modelindex.warehouse.writer import writing

RULE = "failed-verification"


@pytest.fixture
def record(tmp_path, sql):
    """Stores a result for one of two crawled models, as `verify` would."""
    copy("torch/lite.ptl", tmp_path / "a.ptl"), copy("torch/script.pt", tmp_path / "b.pt")
    modelindex.crawl(tmp_path)

    def record(name, result, version="2.10.0", **options):
        ((entry,),) = sql("SELECT entry FROM stored.live_artifacts WHERE path = ?", str(tmp_path / name))
        row = Verification(
            framework="torch",
            framework_version=version,
            loader="torch.jit.load",
            result=result,
            message="why",
            run_asked=False,
            verified_at=datetime.now(UTC),
        )
        store_verifications(Store(), [(entry, row)], **options)

    return record


def results(verdicts):
    return {Path(verdict.path).name: verdict.result for verdict in verdicts}


def test_rows_are_no_crawl_and_survive_compaction(record, sql):
    record("a.ptl", "refused")
    for number in range(20):
        record("b.pt", "loaded", f"1.{number % 2}")
    assert Store().manifest().segments < 20
    assert sql("SELECT count(*) FROM crawls") == [(1,)]
    assert sql("SELECT parse_filename(path), framework_version, result FROM verifications ORDER BY ALL") == [
        ("a.ptl", "2.10.0", "refused"),
        ("b.pt", "1.0", "loaded"),
        ("b.pt", "1.1", "loaded"),
    ]


def test_a_changed_file_loses_its_rows(record, sql, tmp_path):
    record("a.ptl", "refused"), record("b.pt", "loaded")
    copy("torch/lite_optimized.ptl", tmp_path / "a.ptl")
    assert modelindex.crawl(tmp_path).unchanged == 1
    assert sql("SELECT result FROM verifications") == [("loaded",)]
    assert sql("SELECT count(*) FROM verifications", as_of=1) == [(2,)]


def test_results_wait_for_a_crawl(record, sql):
    crawl = writing(Store())
    crawl.__enter__()
    with pytest.raises(BusyError):
        record("a.ptl", "loaded")
    Timer(0.2, crawl.__exit__, [None, None, None]).start()
    record("a.ptl", "loaded", patience=60)
    assert sql("SELECT result FROM verifications") == [("loaded",)]


@pytest.mark.parametrize(
    ("result", "severity"), [("refused", "error"), ("crashed", "error"), ("failed", "warning"), ("stopped", "note")]
)
def test_the_rule_reports_the_latest_answer(record, result, severity):
    record("a.ptl", result), record("b.pt", "ran")
    assert found(RULE) == [("a.ptl", severity, "torch")]
    record("a.ptl", "loaded", "1.13.1")
    assert found(RULE) == []


def test_verifying_nothing_is_an_error(record, cli):
    with pytest.raises(UsageError, match="picks no model"):
        modelindex.verify(where="format = 'onnx' -- none")
    refusal = cli("verify", "--where", "colour = 1", exit=2).stderr
    assert "--where takes a condition" in refusal and ": colour = 1\n" in refusal
    assert "pip install torch" in cli("verify", "--python", sys.executable, exit=2).stderr


@pytest.mark.frameworks
def test_a_fleet_is_verified_once_and_again_where_it_changed(cli, runnable, tmp_path, sql):
    for name in ("torch/lite.ptl", "torch/legacy.pth", "paddle/separate_pir", "paddle/checkpoints/net.pdparams"):
        copy(name, tmp_path / Path(name).name)
    edited_zip("torch/script.pt", tmp_path / "future.pt", ("torch_models.py", b"torch.relu(", b"torch.novel("))
    modelindex.crawl(tmp_path)
    assert "refused (torch" in cli("verify", exit=1).stdout
    ((message,),) = sql("SELECT message FROM verifications WHERE result = 'refused'")
    assert "aten::novel" in message and "/" not in message and "\n" not in message
    assert sql("SELECT framework, count(*) FROM verifications GROUP BY ALL ORDER BY ALL") == [
        ("paddle", 2),
        ("torch", 3),
    ]
    assert found(RULE) == [("future.pt", "error", "torch")]

    copy("torch/script.pt", tmp_path / "future.pt")
    modelindex.crawl(tmp_path)
    os.truncate(tmp_path / "legacy.pth", 500)
    verdicts = modelindex.verify(where="framework <> 'paddle'", jobs=1)
    assert [(each.result, each.earlier) for each in verdicts] == [("loaded", False), ("loaded", True), ("loaded", True)]
    assert found(RULE) == []
    verdicts = modelindex.verify(where="framework <> 'paddle'", run=True, jobs=1)
    assert results(verdicts) == {"future.pt": "ran", "legacy.pth": "skipped", "lite.ptl": "ran"}


@pytest.mark.frameworks
def test_an_endless_model_costs_itself_alone_and_holds_no_lock(runnable, tmp_path):
    for name in ("bundled.ptl", "endless.pt", "steps.pt"):
        copy(runnable / name, tmp_path / name)
    modelindex.crawl(tmp_path)
    verdicts = modelindex.verify(
        run=True, jobs=1, environment=Environment(timeout=20), progress=lambda *_: modelindex.crawl(tmp_path)
    )
    assert results(verdicts) == {"bundled.ptl": "ran", "endless.pt": "stopped", "steps.pt": "ran"}


@pytest.mark.frameworks
def test_the_executorch_runtime_says_what_it_lacks(runtime_python, tmp_path):
    for name in ("external.pte", "external.ptd", "stateful.pte", "methods.pte"):
        copy(f"executorch/{name}", tmp_path / name)
    program = copy("executorch/portable.pte", tmp_path / "future.pte")
    program.write_bytes(program.read_bytes().replace(b"aten::relu", b"aten::novo"))
    modelindex.crawl(tmp_path)
    verdicts = modelindex.verify(run=True, jobs=1, environment=Environment(runtime_python))
    assert results(verdicts) == {
        "external.pte": "ran",
        "future.pte": "refused",
        "methods.pte": "ran",
        "stateful.pte": "ran",
    }
    assert "aten::novo" in verdicts[1].message
