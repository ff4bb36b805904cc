"""Nothing from a file runs unless a framework was asked for, and the file looks harmless or is trusted."""

import os
import pickle
import sys
import zipfile

import modelindex
import pytest
from checking import FIXTURES, copy, edited_zip, write
from modelindex.checks.imports import standing
from modelindex.frameworks.process.trust import UntrustedError, require_harmless_look


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def checkpoint_that_makes(folder, path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({"state": MakesFolder(folder)}, 2))
        archive.writestr("archive/version", "3\n")
    return path


def test_other_commands_import_no_framework_and_call_nothing_from_a_pickle(cli, tmp_path, monkeypatch):
    """Stand-ins record any import of a framework, in worker processes too."""
    imported, called, fleet = tmp_path / "imported", tmp_path / "called", tmp_path / "fleet"
    for name in ("torch", "executorch", "paddle"):
        write(tmp_path / "site" / name / "__init__.py", f"open({str(imported)!r}, 'w')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    models = [copy(name, fleet / name) for name in ("torch/lite.ptl", "executorch/portable.etrecord", "paddle/cnn_pir")]
    plain = write(fleet / "plain.pkl", pickle.dumps(MakesFolder(called)))
    zipped = checkpoint_that_makes(called, fleet / "zipped.pt")

    cli("crawl", fleet)
    cli("query", "imports")
    assert "mkdir" in cli("check", exit=1).stdout
    cli("report", "-o", tmp_path / "fleet.html")
    cli("export")
    cli("inspect", *models, plain, zipped)
    cli("diff", plain, zipped, exit=1)
    cli("runtime", "which", models[0])
    cli("probe", models[2], "--list")
    for file in (plain, zipped):
        assert "mkdir" in cli("show-pickle", file).stdout
    for model in models:
        cli("graph", model)
    assert not imported.exists() and not called.exists()

    # Both traps do spring.
    cli("probe", models[0], "--python", sys.executable, exit=2)
    pickle.loads(plain.read_bytes())
    assert imported.exists() and called.exists()


@pytest.mark.frameworks
def test_verify_runs_a_files_code_only_with_trust(runnable, tmp_path):
    checkpoint_that_makes(tmp_path / "called", tmp_path / "calls.pt")
    copy(runnable / "writer.pt", tmp_path / "writer.pt")
    copy("torch/state_dict.pt", tmp_path / "plain.pt")
    modelindex.crawl(tmp_path)
    traces = [tmp_path / "called", runnable / "written"]
    assert [verdict.result for verdict in modelindex.verify(jobs=1)] == ["skipped", "loaded", "skipped"]
    assert not any(trace.exists() for trace in traces)
    policy = tmp_path / "modelindex.toml"
    policy.write_text("weights-only = false")
    assert {verdict.result for verdict in modelindex.verify(jobs=1, trust=True, config=policy)} == {"loaded"}
    assert all(trace.exists() for trace in traces)


@pytest.mark.parametrize(
    "fixture",
    [
        "torch/lite_optimized.ptl",
        "torch/script_getstate.pt",
        "torch/legacy.pth",
        "torch/numpy.pt",
        "executorch/lite.ff",
        "executorch/dynamic.pt2",
        "executorch/branches.pt2",
        "executorch/dynamic.etrecord",
        "executorch/partial.pte",
        "paddle/training/ckpt.pdmodel",
        "paddle/control_flow_pir/model.json",
    ],
)
def test_ordinary_models_need_no_trust(fixture):
    assert require_harmless_look(modelindex.inspect(FIXTURES / fixture)) is None


@pytest.mark.parametrize(
    ("fixture", "edit", "reason"),
    [
        ("torch/whole_module.pt", None, "outside the allow list"),
        ("torch/package_script.pt", None, "Python source"),
        ("executorch/lowered.etrecord", None, "not read completely"),
        ("torch/script.pt", ("torch_models.py", b"torch.relu(", b"torch.save("), "aten::save"),
        ("torch/script.pt", ("torch_models.py", b"torch.relu(", b"torch . from_file ("), "aten::from_file"),
        ("torch/lite.ptl", ("bytecode.pkl", b"aten::relu", b"aten::save"), "aten::save"),
        ("executorch/conv.pt2", ("model.json", b"torch.ops.aten.relu.default", b"torch.os.system"), "Python function"),
        ("executorch/dynamic.pt2", ("model.json", b'"Symbol(', b'"print('), "symbolic sizes"),
    ],
)
def test_what_needs_trust(tmp_path, fixture, edit, reason):
    model = edited_zip(fixture, tmp_path / "model", edit) if edit else FIXTURES / fixture
    with pytest.raises(UntrustedError, match=f"{reason}.*--trust"):
        require_harmless_look(modelindex.inspect(model))


LOAD_FROM_BYTES = b"ctorch.storage\n_load_from_bytes\n"


def pushing(value):
    return pickle.dumps(value, 3)[2:-1]


@pytest.mark.parametrize("way", ["computed", "handed on", "nested"])
def test_a_pickle_cannot_hide_another_in_an_embedded_storage(tmp_path, way):
    hidden = pickle.dumps(MakesFolder(tmp_path / "called"), 2)
    opcodes = {
        "computed": LOAD_FROM_BYTES + b"cbuiltins\nbytes\n" + pushing(list(hidden)) + b"\x85R\x85R",
        "handed on": b"ctorch._tensor\n_rebuild_from_type_v2\n(" + LOAD_FROM_BYTES + b"N" + pushing((hidden,)) + b"NtR",
        "nested": LOAD_FROM_BYTES + pushing((b"\x80\x03" + LOAD_FROM_BYTES + pushing((hidden,)) + b"R.",)) + b"R",
    }
    model = write(tmp_path / "model.pkl", b"\x80\x03" + opcodes[way] + b".")
    assert [finding.rule for finding in modelindex.check(model).findings] == ["unread"]
    with pytest.raises(UntrustedError, match="not read completely"):
        require_harmless_look(modelindex.inspect(model))


def test_paddle_needs_trust_for_file_operators_and_cut_weights(cli, tmp_path):
    program = copy("paddle/cnn", tmp_path / "saves") / "model.pdmodel"
    program.write_bytes(program.read_bytes().replace(b"\x1a\x04relu", b"\x1a\x04save"))
    assert "it uses save" in cli("probe", program, exit=2).stderr
    weights = copy("paddle/cnn", tmp_path / "cut") / "model.pdiparams"
    weights.write_bytes(weights.read_bytes()[:-4])
    assert "not read completely" in cli("fix", weights.parent, "-o", tmp_path / "out", exit=2).stderr


def test_a_fake_tensor_is_not_allowed_because_its_sizes_are_evaluated():
    assert standing("torch._export.serde.serialize._reconstruct_fake_tensor") == "unlisted"
