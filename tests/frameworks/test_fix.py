"""`fix`, and the whole way from a finding to a verified model."""

import json
import os
import zipfile

import modelindex
import pytest
from checking import FIXTURES, copy, write
from modelindex import Environment, Feed, FrameworkError, UsageError
from modelindex.checks.findings import Conversion

frameworks = pytest.mark.frameworks


def ports(path):
    return [port.name for port in modelindex.inspect(path).ports]


def test_the_input_is_never_overwritten(tmp_path):
    model = copy("torch/lite.ptl", tmp_path / "model.ptl")
    (tmp_path / "link.ptl").symlink_to(model)
    os.link(model, tmp_path / "hard.ptl")
    for name in ("model.ptl", "link.ptl", "hard.ptl"):
        with pytest.raises(UsageError, match="never overwrites its input"):
            modelindex.fix(model, tmp_path / name, optimize=True, force=True)


@pytest.mark.parametrize("output", ["model.json", "model.pdmodel", "model", "."])
def test_a_paddle_models_weights_are_never_overwritten(tmp_path, output):
    folder = copy("paddle/cnn", tmp_path / "cnn")
    with pytest.raises(UsageError, match=r"holds the weights of|never overwrites"):
        modelindex.fix(folder, folder / output, force=True)


@pytest.mark.parametrize(
    ("fixture", "options", "message"),
    [
        ("torch/lite_optimized.ptl", [], "check names no remedy"),
        ("executorch/portable.pte", [], "unoptimized: it runs"),
        ("torch/legacy.pth", ["--lite"], "are for TorchScript"),
        ("torch/lite.ptl", ["--fetch", "x"], "prune a Paddle program"),
        ("torch/lite.ptl", ["--bytecode", 3], "takes 4 to 9"),
        ("paddle/training/ckpt.pdmodel", [], "name its outputs with --fetch"),
        ("paddle/cnn", ["--fetch", "absent"], "no variable absent"),
        ("paddle/fluid/__model__", [], "LoD sequences"),
    ],
)
def test_what_cannot_be_fixed(cli, tmp_path, fixture, options, message):
    assert message in cli("fix", FIXTURES / fixture, "-o", tmp_path / "out.json", *options, exit=2).stderr
    assert not list(tmp_path.iterdir())


@frameworks
@pytest.mark.parametrize(
    ("source", "name", "rules"),
    [
        (FIXTURES / "torch/lite.ptl", "model.ptl", {"unoptimized"}),
        (FIXTURES / "paddle/combined", "model", {"outdated-version"}),
        ("protobuf", "model", {"unoptimized", "outdated-version"}),
        ("pir", "model", {"unoptimized"}),
    ],
    ids=["lite", "paddle-folder", "paddle-protobuf", "paddle-pir"],
)
def test_from_a_finding_to_a_verified_model(cli, runnable, tmp_path, sql, source, name, rules):
    fleet = tmp_path / "fleet"
    old = copy(runnable / source, fleet / "old")
    cli("crawl", fleet)
    flagged = json.loads(cli("check", "--fail-on", "note", "--format", "json", exit=1).stdout)["findings"]
    assert {finding["rule"] for finding in flagged} == rules

    report = cli("fix", old, "-o", fleet / "new" / name).stdout
    assert all(f"gone      {rule}:" in report for rule in rules) and "with the original's" in report
    old.rename(tmp_path / "retired")
    cli("crawl", fleet)
    cli("check", "--fail-on", "note")
    cli("verify", "--run")
    assert sql("SELECT result FROM verifications") == [("ran",)]


@frameworks
def test_optimizing_keeps_methods_and_extra_files(runnable, tmp_path):
    """The model was saved in training mode, so its dropout differs from the optimized copy's."""
    inputs = Feed(shapes={"ids": [2]}, dtypes={"ids": "int64"})
    done = modelindex.fix(runnable / "service.pt", tmp_path / "out.ptl", optimize=True, lite=True, inputs=inputs)
    assert [each.name for each in done.comparisons] == [
        "forward: output",
        "lookup: output.rows.0",
        "lookup: output.count.0",
    ]
    assert modelindex.is_mobile_optimized(tmp_path / "out.ptl") and modelindex.is_lite_module(tmp_path / "out.ptl")
    assert zipfile.ZipFile(tmp_path / "out.ptl").read("out/extra/labels.bin") == b"\xff\x00cat"


@frameworks
@pytest.mark.parametrize(
    ("fixture", "options", "version", "gone"),
    [
        ("lite_optimized.ptl", {"runtimes": "torch-lite==1.10"}, 7, "incompatible-runtime"),
        ("lite_v4.ptl", {"bytecode": 8}, 8, "outdated-version"),
        ("lite_v6.ptl", {"optimize": True}, 6, "unoptimized"),
    ],
)
def test_bytecode(runnable, tmp_path, fixture, options, version, gone):
    done = modelindex.fix(FIXTURES / "torch" / fixture, tmp_path / "out.ptl", **options)
    assert modelindex.read_bytecode_version(tmp_path / "out.ptl") == version
    assert [finding.rule for finding in done.gone] == [gone]


@pytest.mark.parametrize(
    ("fixture", "runtimes", "rule", "conversion"),
    [
        ("lite.ptl", [], "unoptimized", Conversion(optimize=True)),
        ("lite.ptl", ["torch-lite==2.13"], "unoptimized", None),
        ("script.pt", ["torch-lite==1.10"], "unoptimized", Conversion(True, True, 7, True)),
        ("script.pt", ["torch-lite==1.13"], "incompatible-runtime", Conversion(lite=True)),
        ("script.pt", ["torch-lite==1.10"], "incompatible-runtime", Conversion(False, True, 7, True)),
        ("lite.ptl", ["torch-lite==1.10"], "incompatible-runtime", Conversion(bytecode=7, strip_debug=True)),
        ("lite_v7.ptl", ["torch-lite==1.10"], "incompatible-runtime", Conversion(strip_debug=True)),
        ("lite_optimized.ptl", ["torch-lite==2.13"], "incompatible-runtime", None),
        ("lite_v4.ptl", [], "outdated-version", Conversion(bytecode=8)),
    ],
)
def test_a_finding_holds_its_remedy_as_data(fixture, runtimes, rule, conversion):
    (finding,) = modelindex.check(FIXTURES / "torch" / fixture, runtimes=runtimes, rules=rule).findings
    assert finding.conversion == conversion
    assert ("modelindex fix" in finding.fix) == bool(conversion)


@frameworks
def test_a_baselined_finding_is_fixed_and_the_copy_is_held_to_the_originals_target(runnable, tmp_path):
    model = copy("torch/lite.ptl", tmp_path / "app" / "model.ptl")
    policy = 'baseline = "known.json"\n[[targets]]\npaths = ["app"]\nruntimes = ["torch-lite==1.10"]'
    config = write(tmp_path / "modelindex.toml", policy)
    modelindex.check(model, config=config, write_baseline=True)
    partly = modelindex.fix(model, tmp_path / "out.ptl", optimize=True, config=config)
    assert [each.rule for each in partly.remaining] == ["incompatible-runtime"]
    wholly = modelindex.fix(model, tmp_path / "out.ptl", config=config, force=True)
    assert [each.rule for each in wholly.gone] == ["incompatible-runtime", "unoptimized"] and not wholly.remaining


@frameworks
def test_an_error_that_remains_in_the_copy_exits_1(cli, runnable, tmp_path):
    command = "fix", FIXTURES / "torch/lite.ptl", "-o", tmp_path / "out.ptl", "--runtime", "torch-lite==1.10"
    assert "incompatible-runtime (error)" in cli(*command, "--optimize", exit=1).stdout
    assert "--force" in cli(*command, exit=2).stderr
    assert "finds nothing" in cli(*command, "--force").stdout


@frameworks
def test_a_legacy_checkpoint_becomes_a_zip(runnable, tmp_path):
    old = modelindex.inspect(FIXTURES / "torch/legacy.pth")
    done = modelindex.fix(old.path, tmp_path / "out.pt")
    assert modelindex.inspect(tmp_path / "out.pt").format == "torch_checkpoint"
    assert [(each.name, each.max_error) for each in done.comparisons] == [(tensor.name, 0) for tensor in old.tensors]
    assert done.remaining == []


@frameworks
def test_names_that_are_not_utf8(runnable, tmp_path):
    old, new = (tmp_path / os.fsdecode(name) for name in (b"mod\xe8le.ptl", b"r\xe9par\xe9.ptl"))
    modelindex.fix(copy("torch/lite.ptl", old), new)
    assert modelindex.is_mobile_optimized(new)


@frameworks
def test_a_torch_that_cannot_optimize_says_which_can(runtime_python, tmp_path):
    with pytest.raises(FrameworkError, match=r"without XNNPACK.*2\.10"):
        modelindex.fix(FIXTURES / "torch/lite.ptl", tmp_path / "out.ptl", environment=Environment(runtime_python))


@frameworks
@pytest.mark.parametrize("program", ["training/ckpt.pdmodel", "training_pir/ckpt.json"])
def test_the_middle_of_a_training_program(runnable, tmp_path, program):
    path = FIXTURES / "paddle" / program
    names = {each.operator.removeprefix("pd_op."): each.name for each in modelindex.list_variables(path)}
    done = modelindex.fix(path, tmp_path / "head", feeds=[names["relu"]], fetches=[names["softmax"]])
    new = modelindex.inspect(tmp_path / "head")
    assert [tensor.name for tensor in new.tensors] == ["linear_0.b_0", "linear_0.w_0"]
    assert ports(new.path) == [names[operator].replace("%", "value_") for operator in ("relu", "softmax")]
    assert [each.agrees for each in done.comparisons] == [True]


@frameworks
def test_a_sequence_model_stays_protobuf(runnable, tmp_path):
    done = modelindex.fix(
        FIXTURES / "paddle/fluid/__model__", tmp_path / "model", inputs=Feed(shapes={"words": [6, 1]})
    )
    assert done.files == [str(tmp_path / "model.pdmodel"), str(tmp_path / "model.pdiparams")]
    assert [(finding.rule, finding.severity) for finding in done.remaining] == [("outdated-version", "note")]
