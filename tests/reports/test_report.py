"""The report's data. `test_report_page.py` looks at it in a browser."""

import base64
import gzip
import json
import os
import pickle
import pty
import re
import shutil
import subprocess
import sys
from pathlib import Path

import modelindex
import numpy as np
import pytest

FIXTURES = Path(__file__).parents[1] / "fixtures"


def report(**options):
    blocks = re.findall(r'id="data-([\w-]+)">([^<]*)<', modelindex.report(**options))
    return {name: json.loads(gzip.decompress(base64.b64decode(text))) for name, text in blocks}


def groups(data):
    return [
        (group["isNew"], group["rule"], [Path(it["path"]).name for it in data[f"findings-{number}"]])
        for number, group in enumerate(data["summary"]["groups"])
    ]


def total(data, measure, **where):
    return sum(kind[measure] for kind in data["summary"]["kinds"] if where.items() <= kind.items())


def test_it_has_every_model_and_what_check_finds(sql):
    modelindex.crawl(FIXTURES)
    data = report(runtimes=["torch-lite==1.10"])
    assert [(path,) for path in data["models"]["path"]] == sql("SELECT model FROM models ORDER BY model")
    assert total(data, "models") == len(data["facts-0"]) == len(data["models"]["path"])
    shown = [
        (group["rule"], group["severity"], it["path"], it["row"], it["message"])
        for number, group in enumerate(data["summary"]["groups"])
        for it in data[f"findings-{number}"]
    ]
    found = modelindex.check(runtimes=["torch-lite==1.10"]).findings
    rows = {model: row for row, model in enumerate(data["models"]["path"])}
    rows |= {path: rows[model] for path, model in sql("SELECT path, model FROM model_files")}
    assert shown == [(it.rule, it.severity, it.path, rows.get(it.path), it.message) for it in found] != []
    for path, facts in zip(data["models"]["path"], data["facts-0"], strict=True):
        listed = data["contents-0"][facts["contents"]].get("tensors", {"total": 0})
        assert listed["total"] == len(modelindex.inspect(facts["main"] or path).tensors)


def test_it_says_what_the_runtimes_left_open():
    modelindex.crawl([FIXTURES / "models/sharded", FIXTURES / "pickles/torch/numpy_values.pt"])
    assert report(runtimes=["torch==2.5"])["summary"]["notes"] == [
        "Runtimes: torch==2.5 as torch.load(path). 1 model loads if numpy can be imported."
        " The weights of 4 files were not read: --checksum does that.",
        "No named runtime judged 1 model: 1 safetensors.",
    ]


def test_new_findings_come_first_and_notes_last(tmp_path, place):
    place("broken.pt", b"")
    place("mended.pt", b"")
    modelindex.crawl(tmp_path)
    assert groups(report()) == [(False, "damaged", ["broken.pt", "mended.pt"])]
    place("mended.pt")
    place("slow.ptl", "lite.ptl")
    place("script.pt", "script.pt")
    modelindex.crawl(tmp_path)
    second = [
        (True, "unoptimized", ["slow.ptl"]),
        (False, "damaged", ["broken.pt"]),
        (True, "unoptimized", ["script.pt"]),
    ]
    assert (groups(report()), report()["summary"]["resolved"]) == (second, 1)
    modelindex.crawl(tmp_path)
    assert [is_new for is_new, *_ in groups(report())] == [False] * 3
    assert groups(report(since=1)) == groups(report(as_of=2)) == second
    with pytest.raises(modelindex.UsageError, match="later than"):
        report(since=3, as_of=2)


def test_roots_that_are_crawled_one_by_one_are_one_round(tmp_path, place):
    for name in ("fine.pt", "empty.pt"):
        for root in "ab":
            place(f"{root}/{name}", b"" if name == "empty.pt" else "legacy.pth")
            modelindex.crawl(tmp_path / root)
    data = report()
    assert groups(data)[0] == (True, "damaged", ["empty.pt", "empty.pt"])
    assert [point["models"] for point in data["summary"]["trend"]] == [1, 2, 3, 4]
    assert data["summary"]["roots"] == [str(tmp_path / "a"), str(tmp_path / "b")]


def test_storage_counts_companions_and_each_file_once(tmp_path, place):
    model, paddle = place("model.pt"), shutil.copytree(FIXTURES / "paddle/mlp", tmp_path / "mlp")
    alone, with_weights = model.stat().st_size, sum(file.stat().st_size for file in paddle.iterdir())
    modelindex.crawl(tmp_path)
    shutil.copytree(paddle, tmp_path / "linked", copy_function=os.link)
    os.link(model, tmp_path / "link.pt")
    modelindex.crawl(tmp_path)
    model.unlink()
    shutil.rmtree(paddle)
    modelindex.crawl(tmp_path)
    (tmp_path / "link.pt").unlink()
    os.utime(tmp_path / "linked/model.pdmodel")
    modelindex.crawl(tmp_path)
    both = alone + with_weights
    trend = [(point["models"], point["bytes"]) for point in report()["summary"]["trend"]]
    assert trend == [(2, both), (4, both), (2, both), (1, with_weights)]
    assert total(report(as_of=2), "bytes") == both

    modelindex.crawl(tmp_path, keep_history=0)
    pruned = report()
    assert total(pruned, "bytes") == with_weights
    assert [(point["id"], point["bytes"]) for point in pruned["summary"]["trend"]] == [(5, with_weights)]


def test_a_waiver_hides_a_finding_but_optimizes_nothing(tmp_path, place):
    for name in ("lite.ptl", "lite_optimized.ptl", "state_dict.pt"):
        place(f"models/{name}", name)
    waiver = b'[[waivers]]\nrule = "unoptimized"\npaths = ["**"]\nreason = "tiny"\nexpires = 2999-01-01'
    modelindex.crawl(tmp_path / "models")
    data = report(config=place("modelindex.toml", waiver))
    assert groups(data) == [] and "Not shown: 1 finding waived." in data["summary"]["notes"]
    assert [total(data, "models", optimized=state) for state in (True, False, None)] == [1, 1, 1]


def test_it_holds_no_value_from_a_pickle(tmp_path, place):
    place("model.pkl", pickle.dumps({"token": "hunter2", "weight": np.zeros(2)}))
    modelindex.crawl(tmp_path)
    text = json.dumps(report())
    assert "weight" in text and "hunter2" not in text


def test_findings_do_not_fail_the_command(tmp_path, place, cli):
    place("models/broken.pt", b"")
    cli("crawl", tmp_path / "models")
    cli("report", "-o", tmp_path / "fleet.html")
    assert (tmp_path / "fleet.html").read_text(encoding="utf-8").startswith("<!doctype html>")


def test_a_failure_leaves_the_last_report(tmp_path, place, cli):
    page = place("fleet.html", b"yesterday")
    assert "there is no warehouse" in cli("report", "-o", page, exit=2).stderr
    assert page.read_bytes() == b"yesterday"


def test_a_page_is_not_poured_into_a_terminal():
    primary, terminal = pty.openpty()
    with os.fdopen(primary, "rb"), os.fdopen(terminal, "wb") as stdout:
        command = [sys.executable, "-m", "modelindex", "report"]
        done = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True, timeout=60)
    assert done.returncode == 2 and "-o fleet.html" in done.stderr
