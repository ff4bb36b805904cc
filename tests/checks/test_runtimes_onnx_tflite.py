"""ONNX Runtime and LiteRT, held against what their real releases did with the fixtures."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import modelindex
import pytest
from modelindex.checks.runtimes import register_runtimes, resolve_runtime
from modelindex.crawler.ad_hoc import connect_paths

TESTS = Path(__file__).parents[1]
MODELS = TESTS / "fixtures" / "loaders"
UNFORESEEN = {"eight_bits.onnx", "pruned_branch.onnx", "not_imported.onnx"}
"""On releases before 1.17, which list no operators or prune no branch."""


def refusals(name, spec):
    with connect_paths(MODELS / name) as connection:
        register_runtimes(connection, [resolve_runtime(str(spec))])
        assert connection.execute("FROM judged").fetchall()
        return connection.execute("SELECT reason, message, fix FROM refusals ORDER BY ALL").fetchall()


def findings(cli, rule, *arguments):
    done = cli("check", *arguments, "--format", "json", "--fail-on", "never")
    return {Path(it["path"]).name: it["message"] for it in json.loads(done.stdout)["findings"] if it["rule"] == rule}


def test_the_verdicts_agree_with_the_real_releases():
    command = [sys.executable, TESTS.parent / "bench/runtime_agreement.py", MODELS / "truth.jsonl"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    missed = [line.split()[2:4] for line in done.stdout.splitlines() if line.startswith("missed:")]
    assert {Path(path.rstrip(":")).name for _, path in missed} <= UNFORESEEN
    assert all(int(runtime.rpartition(".")[2]) < 17 for runtime, _ in missed)
    assert all(f"\n{loader}" in done.stdout for loader in ("InferenceSession", "litert.", "tflite_runtime."))


@pytest.mark.parametrize(
    ("name", "runtime", "reason", "says"),
    [
        ("ir_10.onnx", "onnxruntime==1.17", "ir-version", "its IR version is 10; onnxruntime==1.17 reads 1 to 9"),
        ("opset_22.onnx", "onnxruntime==1.20.1", "opset-version", "opset 22 of ai.onnx"),
        ("unused_new_import.onnx", "onnxruntime==1.17", "opset-version", "opset 5 of ai.onnx.ml"),
        ("plain.ort", "onnxruntime==1.15", "ort-version", "its .ort format version is 6"),
        ("custom.onnx", "onnxruntime==1.32", "operator", "own.Curve"),
        ("deprecated.onnx", "onnxruntime==1.32", "operator", "has dropped it"),
        ("gpu_only.onnx", "onnxruntime==1.32", "kernel", "no CPU kernel"),
        ("inferred.onnx", "onnxruntime==1.20", "kernel", "Acosh on float64"),
        ("eight_bits.onnx", "onnxruntime==1.20", "arguments", "`bits=8`"),
        ("mixed.onnx", "onnxruntime==1.32", "type", "mixes float32 and int64"),
        ("unused_new_version.tflite", "tflite-runtime==2.14", "operator-version", "version 12 of FULLY_CONNECTED"),
        ("new_type.tflite", "tflite_runtime==2.14", "type", "bfloat16"),
        ("flex.tflite", "ai-edge-litert==2.5", "operator", "FlexAcosh"),
    ],
)
def test_a_refusal_names_its_one_cause(name, runtime, reason, says):
    ((found, message, _),) = refusals(name, runtime)
    assert (found, says in message) == (reason, True), message


def test_a_remedy_names_only_releases_that_load_the_model():
    ((_, _, fix),) = refusals("opset_22.onnx", "onnxruntime==1.20")
    assert "`opset_version=21`" in fix
    assert "onnxruntime 1.21 to" in fix
    ((_, _, fix),) = refusals("custom.onnx", "onnxruntime==1.20")
    assert "use a release" not in fix


@pytest.mark.parametrize(
    ("name", "release", "operator"),
    [("custom.onnx", "onnxruntime==1.20", "own.Curve"), ("flex.tflite", "litert==2.5", "FlexAcosh")],
)
def test_a_runtime_file_adds_what_an_app_registers(name, release, operator, tmp_path):
    (tmp_path / "app.yaml").write_text(f"extends: {release}\noperators: [{operator}]\n")
    assert refusals(name, tmp_path / "app.yaml") == []


@pytest.mark.parametrize(
    ("name", "runtime", "rests_on"),
    [("plain.onnx", "1.15", ["operators of 1.16"]), ("plain.ort", "1.20", [".ort file"]), ("plain.onnx", "1.20", [])],
)
def test_what_was_not_judged_is_a_condition(name, runtime, rests_on):
    with connect_paths(MODELS / name) as connection:
        register_runtimes(connection, [resolve_runtime(f"onnxruntime=={runtime}")])
        conditions = connection.execute("SELECT condition FROM conditions").fetchall()
    assert all(words in text for words, (text,) in zip(rests_on, conditions, strict=True))


def test_calls_have_the_types_that_follow_from_the_graph():
    assert modelindex.inspect(MODELS / "inferred.onnx").operator_calls == [
        "Acosh:17(float64)->(float64)",
        "Cast:17(float32)->(float64) to",
        "Cast:17(float64)->(float32) to",
        "Neg:17(float64)->(float64)",
    ]
    calls = modelindex.inspect(MODELS / "unused_custom.tflite").operator_calls
    assert calls == ["Curve:1()->() unused", "NEG:1(float32)->(float32)"]


def test_only_what_is_refused_for_its_age_is_outdated(cli):
    found = findings(cli, "outdated-version", MODELS)
    assert found.keys() == {"no_opset.onnx", "opset_6.onnx", "unused_old_version.tflite"}
    assert "Mul in opset 6" in found["opset_6.onnx"]


def test_a_compressed_model_is_a_finding_only_in_an_apk(cli, tmp_path):
    for archive in "app.apk", "library.aar":
        with zipfile.ZipFile(tmp_path / archive, "w") as app:
            app.write(MODELS / "plain.tflite", f"assets/deflated_{archive[:3]}.bin", zipfile.ZIP_DEFLATED)
            app.write(MODELS / "mixed.tflite", "assets/stored.tflite")
            app.write(MODELS / "plain.onnx", "assets/deflated.onnx", zipfile.ZIP_DEFLATED)
    assert findings(cli, "compressed-asset", tmp_path).keys() == {"deflated_app.bin"}


@pytest.fixture
def loader_python():
    return os.environ.get("LOADER_PYTHON") or pytest.fail("run `make test-frameworks`, or set LOADER_PYTHON")


@pytest.mark.frameworks
def test_a_dump_has_the_shipped_facts_of_its_release(cli, loader_python, tmp_path):
    cli("runtime", "dump", "--python", loader_python, "-o", tmp_path / "server.json")
    dumped = {loader.name: loader.facts for loader in resolve_runtime(str(tmp_path / "server.json")).loaders}
    for name in "onnxruntime", "litert":
        assert dumped[name] == resolve_runtime(f"{name}=={dumped[name].release}").loaders[0].facts


@pytest.mark.frameworks
def test_verify_refuses_what_the_verdict_refuses_and_runs_the_rest(loader_python):
    modelindex.crawl(MODELS)
    verdicts = modelindex.verify(run=True, environment=modelindex.Environment(loader_python), trust=True)
    with modelindex.connect() as connection:
        register_runtimes(connection, (resolve_runtime(f"{it.framework}=={it.framework_version}") for it in verdicts))
        refused = {path for (path,) in connection.execute("SELECT path FROM refusals").fetchall()}
    assert {it.path for it in verdicts if it.result == "refused"} == refused
    assert {it.result for it in verdicts if Path(it.path).stem == "plain"} == {"ran"}
