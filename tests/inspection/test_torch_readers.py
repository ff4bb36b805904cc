"""The questions of publishing scripts, and torch zips as other tools leave them."""

import io
import json
import zipfile
from pathlib import Path

import modelindex
import pytest

TORCH = Path(__file__).parents[1] / "fixtures/torch"


def rezip(name, edit=lambda members: members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(TORCH / name) as original:
        members = {member: original.read(member) for member in original.namelist()}
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", compression) as changed:
        for member, content in edit(members).items():
            changed.writestr(member, content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "lite", "script", "optimized"),
    [
        ("lite.ptl", True, True, False),
        ("lite_optimized.ptl", True, True, True),
        ("script_optimized.pt", False, True, True),
        ("script_tag_on_child.pt", False, True, False),
        ("script_extra_files.pt", False, True, False),
        ("state_dict.pt", False, False, False),
        ("answers.json", False, False, False),
    ],
)
def test_the_three_questions(name, lite, script, optimized):
    questions = modelindex.is_lite_module, modelindex.is_script_module, modelindex.is_mobile_optimized
    assert [ask(TORCH / name) for ask in questions] == [lite, script, optimized]


def test_a_path_bytes_and_a_file_give_one_answer():
    path = TORCH / "lite_v5.ptl"
    with path.open("rb") as file:
        file.seek(7)
        assert [modelindex.read_bytecode_version(it) for it in (path, str(path), path.read_bytes(), file)] == [5] * 4
        assert file.tell() == 7


def test_unnumbered_bytecode_is_version_3():
    def drop_the_number(members):
        code = next(content for name, content in members.items() if name.endswith("/bytecode.pkl"))
        unnumbered = code.replace(b"K\x04", b"", 1).rpartition(b"\x86")[0] + b"\x85."
        return {name: unnumbered if content is code else content for name, content in members.items()}

    assert modelindex.read_bytecode_version(rezip("lite_v4.ptl", drop_the_number)) == 3


def test_what_has_no_answer_is_an_error(tmp_path):
    with pytest.raises(modelindex.FormatError, match="has no bytecode"):
        modelindex.read_bytecode_version(TORCH / "script.pt")
    with pytest.raises(modelindex.DamagedError, match="truncated"):
        modelindex.is_lite_module((TORCH / "lite.ptl").read_bytes()[:-30])
    with pytest.raises(modelindex.UnreadableError, match="no such file"):
        modelindex.is_lite_module(tmp_path / "none.ptl")
    with pytest.raises(modelindex.UsageError, match="binary mode"):
        modelindex.is_lite_module(io.StringIO("text"))


def test_another_order_method_and_top_folder_change_no_fact():
    def shuffle(members):
        return {"code/": b""} | {
            f"code/{name.partition('/')[2]}": members[name] for name in sorted(members, reverse=True)
        }

    original, changed = (
        modelindex.inspect(TORCH / "lite.ptl"),
        modelindex.inspect(rezip("lite.ptl", shuffle, zipfile.ZIP_DEFLATED)),
    )
    for fact in ("status", "format", "tensors", "operators", "imports", "weights_fingerprint", "content_fingerprint"):
        assert getattr(changed, fact) == getattr(original, fact)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda members: members | {"notes.txt": b""}, "notes.txt is outside the top folder"),
        (lambda members: {name.partition("/")[2]: content for name, content in members.items()}, "no top folder"),
        (
            lambda members: {name: content for name, content in members.items() if not name.endswith("data/1")},
            "no member data/1",
        ),
        (lambda members: members | {"state_dict/data/0": b"short"}, "data/0 has 5 bytes"),
        (lambda members: members | {"state_dict/version": b"new"}, "version record"),
    ],
)
def test_a_zip_that_torch_refuses_is_damaged(edit, cause):
    model = modelindex.inspect(rezip("state_dict.pt", edit))
    assert (model.format, model.status, model.parameter_count) == ("torch_checkpoint", "damaged", None)
    assert cause in model.error


def test_a_script_may_have_members_outside_its_top_folder():
    assert modelindex.inspect(rezip("script.pt", lambda members: members | {"notes.txt": b""})).status == "ok"


def test_a_corrupt_pickle_that_still_parses_fails_its_crc():
    model = modelindex.inspect((TORCH / "state_dict.pt").read_bytes().replace(b"conv.weight", b"conv.weigh!"))
    assert model.error == "data.pkl: its bytes fail their CRC"


def test_the_fingerprint_follows_the_weights_alone():
    def fingerprint(target):
        return modelindex.inspect(target).weights_fingerprint

    def swap(members):
        return members | {
            "state_dict/data/1": members["state_dict/data/2"],
            "state_dict/data/2": members["state_dict/data/1"],
        }

    assert fingerprint(TORCH / "state_dict.pt") == fingerprint(TORCH / "whole_module.pt") is not None
    assert fingerprint(rezip("state_dict.pt", swap)) != fingerprint(TORCH / "state_dict.pt")
    assert fingerprint(TORCH / "no_crc.pt") is fingerprint(TORCH / "legacy.pth") is None
    views = modelindex.inspect(TORCH / "views.pt")
    assert len({tensor.fingerprint for tensor in views.tensors}) == 4
    assert views.parameter_count == views.tensors[0].numel


def test_a_tensor_gives_the_same_values_from_every_layout():
    weights = [modelindex.read_pickle(TORCH / name)["conv.weight"].numpy() for name in ("state_dict.pt", "legacy.pth")]
    assert weights[0].any()
    assert (weights[0] == weights[1]).all()
    views = {name: tensor.numpy() for name, tensor in modelindex.read_pickle(TORCH / "views.pt").items()}
    assert (views["row"] == views["grid"][1]).all()
    assert (views["turned"] == views["grid"].T).all()


def test_inspect_exits_by_what_it_found(cli, place):
    sound = json.loads(cli("inspect", TORCH / "lite.ptl", "--format", "json").stdout)
    assert (sound["format"], sound["bytecode_version"]) == ("torch_lite", 8)
    assert "truncated" in cli("inspect", place("cut.pt", (TORCH / "lite.ptl").read_bytes()[:999]), exit=1).stdout
    mixed = cli("inspect", TORCH / "lite.ptl", TORCH / "answers.json", exit=2)
    assert "torch_lite" in mixed.stdout
    assert "answers.json is no model" in mixed.stderr
