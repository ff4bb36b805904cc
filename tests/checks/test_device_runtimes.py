"""Inside ExecuTorch's delegate and kernels, Paddle's predictor, and the runtime that an app packs."""

import zipfile
from pathlib import Path

import modelindex
import pytest
from checking import FIXTURES, copy, write
from modelindex.checks.runtimes import register_runtimes, resolve_runtime
from modelindex.checks.runtimes.families import gaps
from modelindex.checks.runtimes.judge import Need
from modelindex.crawler.ad_hoc import connect_paths
from modelindex.frameworks.describe_runtime import PROBES

PORTABLE, LOWERED = FIXTURES / "executorch/portable.pte", FIXTURES / "executorch/lowered.pte"


def refusals(path, spec):
    with connect_paths(path) as connection:
        register_runtimes(connection, [resolve_runtime(spec)])
        return sorted(connection.execute("SELECT reason, subject FROM refusals").fetchall())


@pytest.mark.parametrize(
    ("model", "series", "expected"),
    [
        (LOWERED, "0.5", [("wrong-values", "xnnpack_named_data")]),
        (LOWERED, "0.6", []),
        (PROBES / "dropout.pte", "0.6", [("operator", "aten::native_dropout.out")]),
        (PROBES / "dropout.pte", "1.6", [("wrong-values", "dropout_scaling")]),
        (PROBES / "batch_norm.pte", "0.4", [("kernel", "batch_statistics")]),
        (PROBES / "batch_norm.pte", "1.1", [("wrong-values", "cleared_statistics")]),
        (PROBES / "batch_norm.pte", "1.2", []),
    ],
)
def test_executorch_faults(model, series, expected):
    assert refusals(model, f"executorch=={series}") == expected


@pytest.mark.parametrize(
    ("kind", "subject", "last_refusing", "first_loading"),
    [
        ("feature", "xnnpack_scale_buffers", "0.6", "0.7"),
        ("xnnpack_node", "XNNCopy", "0.7", "1.1"),
        ("xnnpack_node", "XNNScaledDotProductAttention", "0.7", "0.6"),
        ("xnnpack_node", "XNNNode48", "1.5", "1.6"),
    ],
)
def test_inside_the_delegate(kind, subject, last_refusing, first_loading):
    old, new = (resolve_runtime(f"executorch=={series}").loaders[0] for series in (last_refusing, first_loading))
    assert gaps(Need(kind, subject, 0), old)
    assert not gaps(Need(kind, subject, 0), new)


def test_wrong_values_are_an_error_in_their_own_words(cli):
    (finding,) = modelindex.check(LOWERED, runtimes="executorch==0.5", rules="incompatible-runtime").findings
    assert finding.severity == "error"
    assert "executorch==0.5 loads that, but gives wrong values" in finding.message
    assert "wrong    executorch 0.4 to 0.5" in cli("runtime", "which", LOWERED).stdout


def test_no_release_is_advised_that_computes_wrongly():
    (finding,) = modelindex.check(
        PROBES / "dropout.pte", runtimes="executorch==0.6", rules="incompatible-runtime"
    ).findings
    assert "use a release" not in finding.fix


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("typed_weights/model.pdmodel", [("type", "mixed_halves")]),
        ("typed_weights_pir/model.json", []),
        ("methods/net.json", [("format", "shared_params")]),
        ("methods/net.encode.json", []),
    ],
)
def test_paddle_weights(model, expected):
    assert refusals(FIXTURES / "paddle" / model, "paddle==3.3") == expected


def without_operator(fixture, to, operator):
    """The program, with an operator renamed to one that no Paddle has."""
    program = copy(f"paddle/{fixture}", to) / "model.pdmodel"
    field = bytes([0x1A, len(operator)])
    return write(program, program.read_bytes().replace(field + operator.encode(), field + b"z" * len(operator)))


def test_an_operator_that_only_a_branch_calls_fails_when_reached(tmp_path):
    sound = modelindex.inspect(FIXTURES / "paddle/control_flow/model.pdmodel")
    operator = next(row.value for row in sound.metadata if row.key == "branch_operator")
    program = without_operator("control_flow", tmp_path / "m", operator)
    rules = ["incompatible-runtime", "failing-call"]
    assert [it.rule for it in modelindex.check(program, runtimes="paddle==3.3", rules=rules).findings] == rules[1:]


def test_no_fix_is_advised_for_an_operator_that_paddle_lacks(tmp_path):
    (sound,) = modelindex.check(FIXTURES / "paddle/mlp/model.pdmodel", rules="outdated-version").findings
    assert "modelindex fix" in sound.fix
    program = without_operator("mlp", tmp_path / "m", "elementwise_add")
    (finding,) = modelindex.check(program, rules="outdated-version").findings
    assert "modelindex fix" not in finding.fix
    assert "lacks zzz" in finding.fix
    assert refusals(program, "paddle==3.3") == [("operator", "z" * 15)]


def library(*names):
    """The first name lies across the end of the first chunk that the scanner reads."""
    return b"\x7fELF".ljust((1 << 20) - 5, b"\0") + b"".join(name.encode() + b"\0" for name in names)


def app(path, model, libraries):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        if model:
            archive.write(model, f"assets/{model.name}", zipfile.ZIP_STORED)
        for name, content in libraries.items():
            archive.writestr(name, content)
    return path


def verdicts(paths=None):
    result = modelindex.check(paths, rules=["incompatible-runtime", "unjudged"])
    return [(Path(it.path.partition("!")[0]).name, it.rule, it.message) for it in result.findings]


CORE = "executorch_prim::et_view.default"
KERNELS = sorted({row.name for row in modelindex.inspect(PORTABLE).operators})


@pytest.mark.parametrize(("suffix", "folder"), [("apk", "lib"), ("AAB", "base/lib"), ("aar", "jni")])
def test_each_abi_is_held_against_its_own_libraries(tmp_path, suffix, folder):
    libraries = {
        f"{folder}/arm64-v8a/libexecutorch.so": library(CORE),
        f"{folder}/arm64-v8a/libkernels.so": library(*KERNELS, "executorch"),
        f"{folder}/x86_64/libexecutorch.so": library(*KERNELS[1:], CORE),
    }
    ((_, rule, message),) = verdicts(app(tmp_path / f"app.{suffix}", PORTABLE, libraries))
    assert rule == "incompatible-runtime"
    assert f"it calls {KERNELS[0]};" in message
    assert "in the app (x86_64) has no such operator" in message


def test_the_nightly_check_holds_each_app_against_itself(tmp_path):
    kernels = [row.name for row in modelindex.inspect(LOWERED).operators if not row.delegate]
    app(tmp_path / "with.apk", LOWERED, {"lib/x86/libapp.so": library("XnnpackBackend", CORE, *kernels)})
    app(tmp_path / "without.apk", LOWERED, {"lib/x86/libapp.so": library("VulkanBackend", CORE, *kernels)})
    copy("executorch/lowered.pte", tmp_path / "loose.pte")
    for _ in range(2):
        modelindex.crawl(tmp_path)
        ((name, _, message),) = verdicts()
        assert name == "without.apk"
        assert "delegated to XnnpackBackend" in message
    assert modelindex.check().summary.unjudged == {"executorch_pte": 1}


@pytest.mark.parametrize(
    ("model", "version", "rules"),
    [
        ("ir_10.onnx", "1.17.3", ["incompatible-runtime"]),
        ("ir_10.onnx", "1.20.1", []),
        ("custom.onnx", "1.20.1", []),  # the app may register it
        ("plain.onnx", "9.0.0", ["unjudged"]),
    ],
)
def test_onnx_runtime_goes_by_its_release(tmp_path, model, version, rules):
    libraries = {"lib/x86/libonnxruntime.so": library("OrtGetApiBase", f"VERS_{version}")}
    assert [rule for _, rule, _ in verdicts(app(tmp_path / "a.apk", FIXTURES / "loaders" / model, libraries))] == rules


def test_a_selective_build_of_torch_shows_as_unjudged(tmp_path):
    libraries = {"lib/x86/libpytorch_jni_lite.so": library("__torch__.torch.classes", "aten::add", "1.13.0")}
    ((_, rule, message),) = verdicts(app(tmp_path / "a.apk", FIXTURES / "torch/lite.ptl", libraries))
    assert rule == "unjudged"
    assert "libpytorch_jni_lite.so" in message


def test_libraries_are_read_only_in_apps_with_models(tmp_path, sql):
    libraries = {"lib/x86/libexecutorch.so": library(CORE)}
    for name, model in (("empty.apk", None), ("other.zip", PORTABLE), ("app.apk", PORTABLE)):
        app(tmp_path / name, model, libraries)
    modelindex.crawl(tmp_path)
    assert sql("SELECT path FROM files WHERE path LIKE '%.so'") == [(f"{tmp_path}/app.apk!/lib/x86/libexecutorch.so",)]


def test_a_mended_app_leaves_the_baseline(tmp_path):
    options = {"rules": "incompatible-runtime", "baseline": tmp_path / "baseline.json"}
    path = app(tmp_path / "a.apk", PORTABLE, {"lib/x86/liba.so": library(CORE)})
    assert modelindex.check(path, write_baseline=True, **options).summary.baselined == 1
    app(path, PORTABLE, {"lib/x86/liba.so": library(CORE, *KERNELS)})
    assert [it.kind for it in modelindex.check(path, **options).summary.notices] == ["fixed-in-baseline"]
