"""Verdicts on models. `fixtures/runtime_truth.jsonl` holds what the real releases did with the fixtures."""

import json
import pickle
import pickletools
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import modelindex
import pytest
from modelindex.checks.runtimes import known_runtimes, register_runtimes, resolve_runtime
from modelindex.checks.runtimes.families import FAMILIES
from modelindex.checks.runtimes.releases import pack, releases_of, unpack
from modelindex.crawler.ad_hoc import connect_paths

FIXTURES = Path(__file__).parents[1] / "fixtures"
TRUTH = FIXTURES / "runtime_truth.jsonl"
ATTENTION = "scaled_dot_product_attention"
OF_THE_UNPICKLER = {"weights_only_default", "add_safe_globals", "safe_appends", "safe_setitems"}
AGREEMENT = Path(__file__).parents[2] / "bench" / "runtime_agreement.py"


@pytest.fixture(scope="module")
def fleet():
    with connect_paths(FIXTURES) as connection:
        register_runtimes(connection, known_runtimes())
        connection.execute("CREATE TABLE verdicts AS FROM refusals")
        yield connection


def refusals(path, spec):
    with connect_paths(path) as connection:
        register_runtimes(connection, [resolve_runtime(str(spec))])
        assert connection.execute("FROM judged").fetchall()
        return sorted(connection.execute("SELECT reason, subject FROM refusals").fetchall())


def rewritten(source, target, change):
    """`change` gives a member's new content, or None to drop it."""
    with zipfile.ZipFile(FIXTURES / "torch" / source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            if (content := change(name, old.read(name))) is not None:
                new.writestr(name, content)
    return target


def with_code(target, line, source="script.pt"):
    method = f"\ndef extra(x: Tensor) -> Tensor:\n  {line}\n  return x\n".encode()
    return rewritten(source, target, lambda name, content: content + method if name.endswith(".py") else content)


def agreement(truth):
    return subprocess.run([sys.executable, AGREEMENT, truth, "--root", FIXTURES.parent], capture_output=True, text=True)


def test_verdicts_agree_with_the_real_releases():
    done = agreement(TRUTH)
    assert done.returncode == 0, done.stdout + done.stderr
    rows = {line.split()[0]: line for line in done.stdout.splitlines()}
    assert rows["jit_load"].endswith("(100.0%)")
    assert rows["lite_load"].endswith("(100.0%)")


def test_the_measure_of_agreement_sees_a_false_alarm_and_a_miss(tmp_path):
    wrong = {"path": "fixtures/torch/lite.ptl", "extra": {"lite_load": {"1.9": True, "1.13": False}}}
    (tmp_path / "truth.jsonl").write_text(json.dumps(wrong))
    done = agreement(tmp_path / "truth.jsonl")
    assert done.returncode == 1
    assert "false alarm: lite_load torch-lite==1.9" in done.stdout
    assert "missed: lite_load torch-lite==1.13" in done.stdout


@pytest.mark.parametrize(
    ("model", "runtime", "expected"),
    [
        ("torch/lite.ptl", "torch-lite==1.8", [("bytecode-version", "8")]),
        ("torch/lite_v4.ptl", "torch-lite==1.8", []),
        ("torch/lite_v7.ptl", "torch-lite==1.10", [("debug-records", "debug_string_table")]),
        ("torch/lite.ptl", "torch==1.10", [("arguments", "prim::RaiseException")]),
        ("torch/lite.ptl", "torch==1.8", [("arguments", "prim::RaiseException"), ("syntax", "NoneType")]),
        ("torch/script.pt", "torch-lite==1.13", [("no-bytecode", "no_bytecode")]),
        ("torch/lite_optimized.ptl", "torch-lite==2.12", []),
        ("torch/lite_optimized.ptl", "torch-lite==2.13", [("xnnpack", "prepacked")]),
        ("torch/script_optimized.pt", "torch==2.13", [("xnnpack", "prepacked")]),
        ("torch/script_optimized.pt", "torch==1.7", [("constants", "object_constants")]),
        ("torch/state_dict.pt", "torch==1.4", [("archive-version", "3")]),
        ("torch/dtypes.pt", "torch==2.2", [("import", "torch.uint16")]),
        ("torch/package.pt", "torch==1.13", []),
        ("executorch/lite.ff", "torch-lite==1.12", [("format", "flatbuffer")]),
        ("executorch/conv.pt2", "torch==2.8", [("format", "export_raw_weights")]),
        ("executorch/two_models.pt2", "torch==2.13", [("format", "export_other_name")]),
        ("executorch/external.pte", "executorch==1.4", []),
        ("executorch/0.6/external.pte", "executorch==1.4", [("format", "ptd_tensors")]),
        ("executorch/0.7/portable.etrecord", "executorch==0.7", []),
        ("paddle/cnn_pir/model.json", "paddle==2.6", [("format", "pir")]),
        ("paddle/cnn_pir/model.json", "paddle==3.3", []),
    ],
)
def test_a_refusal_names_its_cause(fleet, model, runtime, expected):
    key = [str(FIXTURES / model), runtime]
    assert fleet.execute("FROM judged WHERE path = ? AND runtime = ?", key).fetchall()
    found = fleet.execute("SELECT reason, subject FROM verdicts WHERE path = ? AND runtime = ? ORDER BY ALL", key)
    assert found.fetchall() == expected


def test_a_refusal_gives_the_limit_the_remedy_and_the_releases_without_it(fleet):
    query = "SELECT message, fix FROM verdicts WHERE path = ? AND runtime = 'torch-lite==1.10' AND subject = '8'"
    ((message, fix),) = fleet.execute(query, [str(FIXTURES / "torch/lite.ptl")]).fetchall()
    assert message == "its bytecode version is 8; torch-lite==1.10 reads 3 to 7"
    assert "_backport_for_mobile(IN, OUT, 7)" in fix
    assert "torch-lite 1.11 to " in fix


def test_a_remedy_names_earlier_releases_only_when_no_later_one_helps(fleet):
    def fix(runtime, reason):
        query = "SELECT any_value(fix) FROM verdicts WHERE runtime = ? AND reason = ?"
        return fleet.execute(query, [runtime, reason]).fetchone()[0]

    assert "limit: torch-lite 1.12 to " in fix("torch-lite==1.10", "debug-records")
    assert fix("torch==2.13", "xnnpack").endswith("limit: torch 1.6 to 2.12")


def test_a_runtime_is_asked_only_about_its_formats(fleet):
    query = "SELECT DISTINCT format FROM judged JOIN artifacts USING (path) WHERE runtime = 'torch-lite==1.13'"
    assert sorted(fleet.execute(query).fetchall()) == [("torch_lite",), ("torch_lite_flatbuffer",), ("torchscript",)]
    assert not fleet.execute("FROM verdicts ANTI JOIN judged USING (path, runtime)").fetchall()


@pytest.mark.parametrize(
    ("line", "runtime", "expected"),
    [
        (f"y = torch.{ATTENTION}(x, x, x)", "1.13", [("operator", f"aten::{ATTENTION}")]),
        (f"y = torch.{ATTENTION}(x, x, x)", "2.0", []),
        (f"y = torch.{ATTENTION}(x, x, x, scale=1.)", "2.0", [("arguments", f"aten::{ATTENTION}")]),
        (f"y = torch.{ATTENTION}(x, x, x, scale=1.)", "2.1", []),
        ("y = torch.symeig(x)", "2.0", [("operator", "aten::symeig")]),
        ("y = ops.torchvision.nms(x, x, 0.5)", "2.13", [("operator", "torchvision::nms")]),
        ('y = torch.format("torch.symeig({}, {})", x, x)', "2.13", []),
        ("y = torch.list_with_default([1], [1])", "2.13", []),
        ("y = ops.cuda.synchronize()", "2.13", []),
        ("y = annotate(Optional[Await[int]], None)", "1.13", [("syntax", "Await")]),
    ],
)
@pytest.mark.parametrize("source", ["script.pt", "lite.ptl"])
def test_source_code_is_held_against_the_compiler(tmp_path, source, line, runtime, expected):
    assert refusals(with_code(tmp_path / source, line, source), f"torch=={runtime}") == expected


def test_the_lite_loader_reads_no_source_code(tmp_path):
    assert not refusals(with_code(tmp_path / "m.ptl", "y = torch.symeig(x)", "lite.ptl"), "torch-lite==2.13")
    stripped = rewritten("lite.ptl", tmp_path / "s.ptl", lambda name, content: None if "/code/" in name else content)
    assert not refusals(stripped, "torch-lite==2.13")
    assert refusals(stripped, "torch==2.13") == [("no-source-code", "no_source_code")]


def test_deleting_the_debug_records_ends_their_refusal(tmp_path):
    model = rewritten("lite_v7.ptl", tmp_path / "m.ptl", lambda name, data: None if "debug_pkl" in name else data)
    assert not refusals(model, "torch-lite==1.10")


def test_a_program_without_its_data_file_is_refused_once(tmp_path):
    shutil.copy(FIXTURES / "executorch/external.pte", tmp_path)
    assert refusals(tmp_path, "executorch==1.4") == [("missing-data", "ptd")]


def test_a_backend_that_the_build_lacks_is_refused_unless_a_file_adds_it(tmp_path):
    program = (FIXTURES / "executorch/conv.pte").read_bytes()
    (tmp_path / "m.pte").write_bytes(program.replace(b"XnnpackBackend", b"VendorsBackend"))
    assert refusals(tmp_path, "executorch==1.4") == [("backend", "VendorsBackend")]
    (tmp_path / "app.yaml").write_text("extends: executorch==1.4\nbackends: [VendorsBackend]\n")
    assert not refusals(tmp_path, tmp_path / "app.yaml")


def test_a_selective_build_refuses_what_it_leaves_out(tmp_path):
    model = FIXTURES / "torch/lite_v7.ptl"
    names = {name for (name,) in connect_paths(model).execute("SELECT name FROM operators").fetchall()}
    listed = tmp_path / "ops.yaml"
    listed.write_text(json.dumps(sorted(names - {"prim::RaiseException"})))
    assert not refusals(model, listed)
    listed.write_text(json.dumps(sorted(names - {"aten::relu"})))
    assert refusals(model, listed) == [("not-selected", "aten::relu")]
    assert refusals(model, f"torch-lite==1.8:{listed}")[0] == ("bytecode-version", "7")


def test_a_selective_build_refuses_classes_that_it_leaves_out(tmp_path):
    model = FIXTURES / "torch/lite_optimized.ptl"
    operators = {name: {} for (name,) in connect_paths(model).execute("SELECT name FROM operators").fetchall()}
    (tmp_path / "ops.yaml").write_text(json.dumps({"operators": operators, "custom_classes": ["Conv2dOpContext"]}))
    assert refusals(model, tmp_path / "ops.yaml") == [("not-selected", "xnnpack.LinearOpContext")]


def test_no_runtime_leaves_the_views_empty():
    with connect_paths(FIXTURES / "torch/lite.ptl") as connection:
        register_runtimes(connection, [resolve_runtime("torch-lite==1.8")])
        register_runtimes(connection, [])
        assert [connection.execute(f"FROM {view}").fetchall() for view in ("runtimes", "judged", "refusals")] == [
            []
        ] * 3


@pytest.mark.parametrize("framework", ["torch", "executorch", "paddle"])
def test_shipped_facts_survive_packing_and_every_feature_is_worded(framework):
    releases = releases_of(framework)
    assert [facts.operators for facts in unpack(pack(releases[::2]))] == [facts.operators for facts in releases[::2]]
    assert {feature for facts in releases for feature in facts.features} <= FAMILIES[
        framework
    ].FEATURES.keys() | OF_THE_UNPICKLER


def with_bytecode(target, operators=(), types=()):
    tables = ("instructions", ()), ("operators", operators), ("constants", ()), ("types", types), ("register_size", 1)
    bytecode = pickle.dumps((8, ("__torch__.M.forward", tables)), protocol=2)
    return rewritten("lite.ptl", target, lambda name, data: bytecode if name.endswith("bytecode.pkl") else data)


@pytest.mark.parametrize(
    ("types", "expected"),
    [
        (("List[Tensor]", "__torch__.torch.classes.quantized.LinearPackedParamsBase"), []),
        (("__torch__.Pair[NamedTuple, [[a, Tensor]]]", "List[__torch__.Pair]"), []),
        (("List[__torch__.Pair]",), [("type", "undefined_class")]),
        (
            ("__torch__.torch.nn.PackedSequence[NamedTuple, [[data, Tensor]]]",),
            [("type", "torch_named_tuple")],
        ),
    ],
)
def test_bytecode_types_are_held_against_the_lite_parser(tmp_path, types, expected):
    model = with_bytecode(tmp_path / "m.ptl", types=types)
    assert refusals(model, "torch-lite==1.13") == expected
    assert not refusals(model, "torch==1.13")


def test_too_many_arguments_in_bytecode_warn_but_are_no_refusal(tmp_path):
    model = with_bytecode(tmp_path / "m.ptl", operators=((f"aten::{ATTENTION}", "", 7),))

    def findings(release):
        found = modelindex.check(
            model, runtimes=f"torch-lite=={release}", rules=["incompatible-runtime", "failing-call"]
        )
        return [(finding.rule, finding.severity) for finding in found.findings]

    assert findings("1.13") == [("incompatible-runtime", "error")]
    assert findings("2.0") == [("failing-call", "warning")]
    assert findings("2.1") == []


def test_an_enum_value_in_bytecode_is_refused_by_the_lite_loader_alone(tmp_path):
    tables = ("instructions", ()), ("operators", ()), ("constants", ("VALUE",))
    bytecode = pickletools.optimize(pickle.dumps((8, ("__torch__.M.forward", tables)), protocol=2))
    bytecode = bytecode.replace(b"X\x05\x00\x00\x00VALUE", b"c__torch__\nColor\nK\x01R")

    def change(name, data):
        enum = b"class Color(Enum):\n  RED = 1\n" if name.endswith(".py") else b""
        return bytecode if name.endswith("bytecode.pkl") else data + enum

    model = rewritten("lite.ptl", tmp_path / "m.ptl", change)
    assert refusals(model, "torch-lite==2.13") == [("type", "enum_constant")]
    assert not refusals(model, "torch==2.13")


def test_no_release_claims_a_backend_that_needs_a_vendors_sdk():
    (loader,) = resolve_runtime("executorch==1.4").loaders
    assert "XnnpackBackend" in loader.facts.backends
    assert "QnnBackend" not in loader.facts.backends


def test_every_executorch_release_knows_its_backends():
    for series in ("0.4", "0.5", "0.6"):
        assert resolve_runtime(f"executorch=={series}").loaders[0].facts.backends == ["XnnpackBackend"]
