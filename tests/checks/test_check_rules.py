"""Each rule, on cases that fire and on near misses."""

import json
import struct
import zipfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import modelindex
import pytest
from checking import FIXTURES, copy, edited_zip, found, pickle_calling, write
from modelindex.checks.imports import standing
from modelindex.checks.rules import builtin_rules

pytestmark = pytest.mark.usefixtures("in_tmp_path")
NO_TAG = ("data.pkl", b"mobile_optimized", b"mobile_attribute")
POLICY = Path("modelindex.toml")


def severities(rule, fixture, **options):
    return [severity for _, severity, *_ in found(rule, FIXTURES / fixture, **options)]


def test_every_rule_has_a_manual_page():
    rules = builtin_rules()
    promised = {"damaged", "unread", "stale", "incompatible-runtime", "unoptimized", "outdated-version", "duplicate"}
    assert rules.keys() >= promised | {"unexpected-import"}
    for rule in rules.values():
        headings = [line for line in rule.manual.splitlines() if line.startswith("## ") and line != "## Example"]
        assert headings == ["## What it finds", "## Why it matters", "## Remedy"], rule.name
        assert rule.summary.endswith(".")


def test_a_sound_optimized_model_has_no_finding():
    result = modelindex.check(FIXTURES / "torch/lite_optimized.ptl", runtimes="torch-lite==1.13")
    assert (result.findings, result.failed, result.summary.models) == ([], False, 1)


def test_damaged(tmp_path):
    whole = (FIXTURES / "torch/lite.ptl").read_bytes()
    write(tmp_path / "cut.ptl", whole[: len(whole) // 2])
    write(tmp_path / "lfs.pt", "version https://git-lfs.github.com/spec/v1\n")
    copy("paddle/mlp_pir/model.json", tmp_path / "model.json")
    write(tmp_path / ".venv/empty.pt", b"")
    findings = modelindex.check(tmp_path, exclude=".venv").findings
    assert [(Path(it.path).name, it.rule, it.fix.split()[0]) for it in findings] == [
        ("cut.ptl", "damaged", "copy"),
        ("lfs.pt", "damaged", "run"),
        ("model.json", "damaged", "put"),
    ]


def test_a_zip_without_crcs_is_not_damaged():
    assert severities("damaged", "torch/no_crc.pt") == []


def test_unread_names_a_broken_link_to_a_model_but_not_to_another_file(tmp_path):
    copy("torch/state_dict.pt", tmp_path / "fine.pt")
    (tmp_path / "latest.pt").symlink_to("gone.pt")
    (tmp_path / "notes.txt").symlink_to("gone.txt")
    assert found("unread", tmp_path) == [("latest.pt", "error")]


def test_unread_names_closed_files_and_folders_even_if_no_model_was_seen(tmp_path, cli, bound_by_permissions):
    def findings():
        document = json.loads(cli("check", ".", "--format", "json", exit=1, **bound_by_permissions).stdout)
        return [(it["rule"], Path(it["path"]).name) for it in document["findings"]]

    copy("torch/state_dict.pt", tmp_path / "closed/a.pt").parent.chmod(0)
    try:
        assert findings() == [("unread", "closed")]
        copy("torch/state_dict.pt", tmp_path / "b.pt").chmod(0)
        assert findings() == [("unread", "b.pt"), ("unread", "closed")]
    finally:
        (tmp_path / "closed").chmod(0o700)


def test_unrecognized_stops_a_named_file_and_only_notes_one_in_a_folder(tmp_path):
    good = copy("torch/state_dict.pt", tmp_path / "good.pt")
    bad, readme = write(tmp_path / "bad.pt", "encrypted"), write(tmp_path / "README", "Models")
    write(tmp_path / "site.pth", "../src\n")
    assert found("unrecognized", tmp_path) == [("bad.pt", "note")]
    assert found("unrecognized", [good, bad, readme]) == [("bad.pt", "warning"), ("README", "note")]


@pytest.fixture
def crawl_days_ago(monkeypatch):
    def crawl(root, days):
        class Then(datetime):
            @classmethod
            def now(cls, tz=None):
                return datetime.now(UTC) - timedelta(days=days)

        with monkeypatch.context() as patch:
            patch.setattr("modelindex.crawler.crawl.datetime", Then)
            modelindex.crawl(root)

    return crawl


def test_stale_judges_each_root_by_its_own_crawl(tmp_path, crawl_days_ago):
    for name, days in [("a", 30), ("ab", 9), ("gone", 9), ("parent/child", 9), ("parent", 6), ("a/inner", 0)]:
        copy("torch/state_dict.pt", tmp_path / name / "m.pt")
        crawl_days_ago(tmp_path / name, days)
    modelindex.forget(tmp_path / "gone")
    assert found("stale") == [("a", "warning"), ("ab", "warning")]
    assert "30 days ago; the limit is 7 days" in modelindex.check(rules="stale").findings[0].message
    write(POLICY, 'stale-after = "10d"')
    assert found("stale") == [("a", "warning")]
    assert found("stale", as_of=1) == []


def test_no_baseline_hides_a_stale_root(tmp_path, crawl_days_ago):
    crawl_days_ago(copy("torch/lite.ptl", tmp_path / "m.ptl"), 8)
    result = modelindex.check(baseline="known.json", write_baseline=True)
    assert ([it.rule for it in result.findings], result.summary.baselined) == (["stale"], 1)


@pytest.mark.parametrize(
    ("fixture", "runtime", "says"),
    [
        ("torch/lite.ptl", "torch-lite==1.10", "bytecode version is 8"),
        ("torch/script.pt", "torch-lite==1.13", "without bytecode"),
        ("torch/lite_optimized.ptl", "torch==2.13", "XNNPACK"),
        ("paddle/mlp_pir/model.json", "paddle==2.6", "PIR"),
        ("executorch/0.6/external.ptd", "executorch==1.4", "0.6"),
    ],
)
def test_incompatible_runtime_gives_one_finding_for_a_model_and_runtime(fixture, runtime, says):
    (finding,) = modelindex.check(FIXTURES / fixture, runtimes=runtime, rules="incompatible-runtime").findings
    assert (finding.severity, finding.subject) == ("error", runtime)
    assert says in finding.message
    assert runtime in finding.message
    assert finding.fix


@pytest.mark.parametrize(
    ("fixture", "runtimes"),
    [
        ("torch/lite.ptl", []),
        ("torch/lite.ptl", ["torch-lite==2.13", "torch==2.13"]),
        ("torch/state_dict.pt", ["torch-lite==1.10", "paddle==2.6"]),
        ("executorch/lowered.pte", ["executorch==1.4"]),
    ],
)
def test_incompatible_runtime_spares_what_loads_or_is_not_asked_about(fixture, runtimes):
    assert severities("incompatible-runtime", fixture, runtimes=runtimes) == []


def test_a_program_needs_its_data_file_beside_it(tmp_path):
    program = copy("executorch/external.pte", tmp_path / "m.pte")
    assert found("incompatible-runtime", program, runtimes="executorch==1.4") == [("m.pte", "error", "executorch==1.4")]
    copy("executorch/external.ptd", tmp_path / "weights.ptd")
    assert found("incompatible-runtime", program, runtimes="executorch==1.4") == []


@pytest.mark.parametrize(
    ("fixture", "expected"),
    [
        ("torch/lite.ptl", ["warning"]),
        ("executorch/lite.ff", ["warning"]),
        ("torch/script.pt", ["note"]),
        ("torch/script_frozen.pt", ["note"]),
        ("torch/script_tag_on_child.pt", ["note"]),
        ("executorch/portable.pte", ["warning"]),
        ("executorch/portable.bpte", ["warning"]),
        ("executorch/portable.etrecord", ["warning"]),
        ("executorch/partial.pte", ["warning"]),
        ("torch/lite_optimized.ptl", []),
        ("torch/script_optimized.pt", []),
        ("executorch/lite_tag_on_child.ff", []),
        ("torch/state_dict.pt", []),
        ("executorch/lowered.pte", []),
        ("executorch/lowered.etrecord", []),
        ("executorch/branches.pte", []),  # no delegate, and nothing that needs one
        ("executorch/conv.pt2", []),
        ("paddle/cnn_pir", []),  # unfused
        ("paddle/training_pir", []),
        ("paddle/training", []),
    ],
)
def test_unoptimized(fixture, expected):
    assert severities("unoptimized", fixture) == expected


@pytest.mark.parametrize("fixture", ["torch/lite_optimized.ptl", "torch/script_optimized.pt"])
def test_prepacked_weights_stand_in_for_the_tag(fixture, tmp_path):
    untagged = edited_zip(fixture, tmp_path / "m.ptl", NO_TAG)
    assert modelindex.inspect(untagged).mobile_optimized is False
    assert found("unoptimized", untagged) == []


def test_a_frozen_model_from_before_the_tag_is_only_a_note(tmp_path):
    frozen, version_3 = ("data.pkl", b"training", b"trailing"), ("bytecode.pkl", b"\x80\x02K\x04", b"\x80\x02K\x03")
    edited_zip("torch/lite_v4.ptl", tmp_path / "frozen_3.ptl", frozen, version_3)
    edited_zip("torch/lite_v4.ptl", tmp_path / "frozen_4.ptl", frozen)
    edited_zip("torch/lite_v4.ptl", tmp_path / "plain_3.ptl", version_3)
    expected = [("frozen_4.ptl", "warning"), ("plain_3.ptl", "warning"), ("frozen_3.ptl", "note")]
    assert found("unoptimized", tmp_path) == expected


def test_plain_torchscript_is_a_warning_only_where_it_is_meant_for_a_phone(tmp_path):
    copy("torch/script.pt", tmp_path / "app/a.pt")
    copy("torch/script.pt", tmp_path / "server/b.pt")
    assert found("unoptimized", "server", runtimes="torch==1.13") == []
    assert found("unoptimized", "server", runtimes="torch-lite==1.13") == [("b.pt", "warning")]
    write(POLICY, '[[targets]]\npaths = ["app"]\nmobile = true')
    assert found("unoptimized", tmp_path) == [("a.pt", "warning")]


def test_nobody_is_sent_to_optimize_for_a_runtime_that_would_refuse_the_result():
    (finding,) = modelindex.check(FIXTURES / "torch/lite.ptl", runtimes="torch-lite==2.13").findings
    assert (finding.severity, "--optimize" in finding.fix, "ExecuTorch" in finding.fix) == ("note", False, True)


def test_an_inference_program_with_training_operators_is_unoptimized(tmp_path):
    def operators(program):
        return program["program"]["regions"][0]["blocks"][0]["ops"]

    path = copy("paddle/mlp_pir", tmp_path / "m") / "model.json"
    program = json.loads(path.read_text())
    training = json.loads((FIXTURES / "paddle/training_pir/ckpt.json").read_text())
    backward = next(operator for operator in operators(training) if operator["#"].endswith("_grad"))
    operators(program).append(backward | {"I": [], "O": []})
    path.write_text(json.dumps(program, sort_keys=True))
    (finding,) = modelindex.check(path).findings
    assert (finding.rule, finding.severity) == ("unoptimized", "warning")
    assert backward["#"].removeprefix("1.") in finding.message


@pytest.mark.parametrize(
    ("fixture", "runtimes", "expected"),
    [
        ("torch/lite_v4.ptl", [], ["warning"]),
        ("torch/lite_v7.ptl", [], ["warning"]),
        ("torch/lite.ptl", [], []),
        ("executorch/lite.ff", [], []),
        ("torch/script.pt", [], []),  # archive version 3
        ("torch/lite_v7.ptl", ["torch-lite==1.10"], []),  # backported on purpose
        ("torch/lite_v5.ptl", ["torch-lite==1.9", "torch-lite==2.13"], []),
        ("torch/lite_v5.ptl", ["torch-lite==1.10"], ["warning"]),
        ("torch/lite_v7.ptl", ["torch-lite==1.11"], ["warning"]),
        ("torch/lite_v7.ptl", ["torch==1.10"], ["warning"]),  # which never reads the bytecode
        ("torch/legacy.pth", [], ["warning"]),
        ("torch/legacy.pth", ["torch==1.10"], ["warning"]),
        ("torch/legacy.pth", ["torch==1.4"], []),
        ("torch/state_dict.pt", [], []),
        ("executorch/0.6/external.ptd", [], ["warning"]),
        ("executorch/0.6/external.ptd", ["executorch==0.6"], []),
        ("executorch/0.7/portable.etrecord", [], ["warning"]),
        ("executorch/0.7/portable.etrecord", ["executorch==1.4"], ["warning"]),
        ("executorch/0.7/portable.etrecord", ["executorch==0.7"], []),
        ("executorch/0.6/portable.pte", [], []),  # old, but it loads
        ("executorch/portable.etrecord", [], []),
        ("executorch/conv.pt2", [], []),
        ("paddle/fluid/__model__", [], ["warning"]),
        ("paddle/fluid/__model__", ["paddle==3.3"], ["warning"]),
        ("paddle/fluid/__model__", ["paddle==2.6"], []),
        ("paddle/mlp", [], ["note"]),  # Paddle 3, told to write protobuf
        ("paddle/mlp_pir", [], []),
        ("paddle/lite/x86.nb", [], []),
    ],
)
def test_outdated_version(fixture, runtimes, expected):
    assert severities("outdated-version", fixture, runtimes=runtimes) == expected


@pytest.mark.parametrize("rule", ["outdated-version", "unoptimized"])
def test_a_remedy_gives_a_model_that_the_runtime_loads(rule):
    path = FIXTURES / "torch/lite_v5.ptl"
    (finding,) = modelindex.check(path, runtimes="torch-lite==1.10", rules=rule).findings
    assert "--bytecode 7 --strip-debug`" in finding.fix


@pytest.mark.parametrize(
    ("minimum", "fixture", "expected"),
    [
        ("bytecode = 6", "torch/lite_v6.ptl", []),
        ("bytecode = 6", "torch/lite_v5.ptl", ["warning"]),
        ("bytecode = 9", "torch/lite.ptl", ["warning"]),
        ('paddle = "1.8"', "paddle/fluid/__model__", []),
        ('paddle = "1.8.6"', "paddle/fluid/__model__", ["warning"]),
        ("paddle = 2", "paddle/mlp", []),
        ("paddle-pir = 4", "paddle/mlp_pir", []),
        ("paddle-pir = 10", "paddle/mlp_pir", ["warning"]),
        ("paddle-lite = 2.9", "paddle/lite/x86.nb", []),
        ("paddle-lite = 2.20", "paddle/lite/x86.nb", ["warning"]),  # not 2.2
        ("torch-export = 2.9", "executorch/conv.pt2", []),
        ("torch-export = 3", "executorch/conv.pt2", ["warning"]),
    ],
)
def test_minimum_versions(minimum, fixture, expected):
    write(POLICY, f"[minimum-versions]\n{minimum}")
    assert severities("outdated-version", fixture) == expected


def test_other_formats_are_outdated_only_below_a_minimum(tmp_path):
    graph = b"\x0a\x0c\x0a\x01x\x12\x01y\x22\x04Relu\x12\x01g\x5a\x03\x0a\x01x"
    opsets = b"\x42\x02\x10\x0b" + b"\x42\x0e\x0a\x0aai.onnx.ml\x10\x02"
    write(tmp_path / "m.onnx", b"\x08\x06\x3a" + bytes([len(graph)]) + graph + opsets)
    write(tmp_path / "m.gguf", b"GGUF" + struct.pack("<IQQ", 2, 0, 0))
    assert modelindex.check(tmp_path).findings == []
    write(POLICY, "minimum-versions = {onnx = 6, onnx-opset = 11, gguf = 2}")
    assert found("outdated-version", tmp_path) == []
    write(POLICY, "minimum-versions = {onnx = 7, onnx-opset = 13, gguf = 3}")
    assert [subject for *_, subject in found("outdated-version", tmp_path)] == ["gguf", "onnx", "onnx-opset"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("posix.system", "process"),
        ("subprocess.Popen", "process"),
        ("torch.serialization.os.system", "process"),
        ("torch.nn.modules.module.torch.os.execv", "process"),
        ("sklearn.svm._base.subprocess.Popen", "process"),
        ("builtins.open", "file"),
        ("pathlib.Path.write_text", "file"),
        ("http.client.HTTPSConnection", "network"),
        ("torch.hub.load", "network"),
        ("__builtin__.eval", "eval"),
        ("builtins.getattr", "eval"),
        ("builtins.eval.__call__", "eval"),
        ("torch._utils._rebuild_tensor.__globals__.get", "eval"),
        ("dill._dill._create_function", "eval"),
        ("commands.getoutput", "process"),
        ("anydbm.open", "file"),
        ("xmlrpclib.ServerProxy", "network"),
        ("SocketServer.TCPServer", "network"),
        ("torch.serialization.tempfile.mkstemp", "file"),
        ("sklearn.ensemble._forest.threading.Thread", "unlisted"),
        ("sklearn.pipeline.np.vectorize.Any", "unlisted"),
        ("sklearn.svm._base.np.DataSource", "unlisted"),
        ("sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor", "allowed"),
        ("sklearn.tree._tree.Tree", "allowed"),
        ("__builtin__.unicode", "allowed"),
        ("UserDict.IterableUserDict", "allowed"),
        ("torch._C.Generator", "allowed"),
        ("torch.ScriptObject", "allowed"),
        ("__main__.Net", "unlisted"),
        ("code.models.Net", "unlisted"),
        ("lab.socket.Layer", "unlisted"),
        ("os.stat_result", "unlisted"),
        ("functools.partial", "unlisted"),
        ("torch.nn.modules.linear.Linear.forward", "unlisted"),
        ("torch.nn.modules.linear.Linear", "allowed"),
        ("torch.ao.nn.quantized.dynamic.modules.linear.Linear", "allowed"),
        ("torch.distributed.checkpoint.metadata.Metadata", "allowed"),
        ("__builtin__.set", "allowed"),
        ("pathlib.PosixPath", "allowed"),
        ("__torch__.lab.subprocess.Popen", "allowed"),
    ],
)
def test_standing(name, expected):
    assert standing(name) == expected


def test_unexpected_import(tmp_path):
    write(tmp_path / "shell.pkl", pickle_calling("posix", "system"))
    write(tmp_path / "cut.pkl", pickle_calling("builtins", "eval")[:-1])
    write(tmp_path / "own.pkl", pickle_calling("lab.nets", "Net"))
    assert found("unexpected-import", tmp_path) == [
        ("cut.pkl", "warning", "builtins.eval"),
        ("shell.pkl", "warning", "posix.system"),
        ("own.pkl", "note", "lab.nets.Net"),
    ]
    write(POLICY, 'allowed-imports = ["lab.*", "builtins.eval"]')
    assert found("unexpected-import", tmp_path) == [("shell.pkl", "warning", "posix.system")]


def test_what_frameworks_write_for_tensors_and_stock_layers_is_allowed():
    flagged = {(name, severity) for name, severity, _ in found("unexpected-import", FIXTURES / "torch")}
    assert flagged == {("legacy_module.pth", "note"), ("whole_module.pt", "note")}
    assert found("unexpected-import", FIXTURES / "paddle") == []


def test_a_gate_finds_a_flipped_bit_with_checksums(tmp_path):
    path = copy("torch/state_dict.pt", tmp_path / "m.pt")
    with zipfile.ZipFile(path) as archive:
        weights = archive.read(next(name for name in archive.namelist() if name.endswith("/data/0")))
    path.write_bytes(path.read_bytes().replace(weights, bytes([weights[0] ^ 1]) + weights[1:]))
    assert (found("damaged", path), found("damaged", path, checksum=True)) == ([], [("m.pt", "error")])


def test_models_inside_an_app_are_checked_under_its_target(tmp_path):
    with zipfile.ZipFile(tmp_path / "app.apk", "w") as app:
        app.write(FIXTURES / "torch/lite.ptl", "assets/m.ptl")
    write(POLICY, '[[targets]]\npaths = ["*.apk"]\nruntimes = ["torch-lite==1.10"]')
    assert found("incompatible-runtime", "app.apk") == [("m.ptl", "error", "torch-lite==1.10")]
