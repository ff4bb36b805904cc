"""What an output may replace."""

import json
import pickle

import modelindex
import numpy as np
import pytest
from checking import FIXTURES, copy, write
from modelindex import Feed, Probe, UsageError
from modelindex.frameworks.probe.values import NamedArray
from modelindex.outputs import Kept, require_replaceable

pytestmark = pytest.mark.usefixtures("in_tmp_path")
MODEL = FIXTURES / "torch/lite.ptl"
BASELINE = '{"schema_version": 1, "findings": [\n  {"rule": "stale", "path": "a"}\n]}\n'
DUMP = '{"modelindex_runtime": 1, "frameworks": [{"framework": "torch"}]}'


def test_no_model_and_no_companion_is_replaceable():
    """That is every fixture, but for the frameworks' answers, and a README, which may be an earlier result."""
    files = [file for file in FIXTURES.glob("*/**/*") if file.is_file() and file.stat().st_size]
    files = [file for file in files if {"schemas", "warehouses", "__pycache__"}.isdisjoint(file.parts)]
    replaceable = []
    for file in files:
        try:
            require_replaceable(file)
            replaceable.append(file.name)
        except UsageError:
            pass
    assert len(files) > 200 and set(replaceable) == {"answers.json", "truth.jsonl", "settings.json", "README.md"}


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("old.pkl", pickle.dumps({"weight": [1.0]}, 0), Kept.MODEL),
        ("lfs.pt", f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n", Kept.MODEL),
        ("report.txt", MODEL.read_bytes()[:900], Kept.MODEL),
        ("config.json", '{"hidden_size": 8}', Kept.COMPANION),
        ("merges.txt", "a b\n", Kept.COMPANION),
        ("team.toml", 'fail-on = "error"', Kept.SETTINGS),
        ("big.sql", "SELECT 1", Kept.SETTINGS),
        ("ops.yaml", "- aten::add", Kept.SETTINGS),
        ("app.json", '{"extends": "executorch==1.4"}', Kept.SETTINGS),
        ("known", BASELINE, Kept.BASELINE),
        ("known.json", "\ufeff" + json.dumps(json.loads(BASELINE), indent=4, sort_keys=True), Kept.BASELINE),
        ("server.json", DUMP, Kept.RUNTIME_DUMP),
    ],
    ids=lambda value: str(value)[:12],
)
def test_what_users_keep_is_not_replaced_nor_through_a_link(cli, tmp_path, name, content, kind):
    before = write(tmp_path / name, content).read_bytes()
    assert f"{name} is {kind}" in cli("inspect", MODEL, "-o", name, exit=2).stderr
    assert (tmp_path / name).read_bytes() == before
    (tmp_path / "link").symlink_to(name)
    with pytest.raises(UsageError, match=kind):
        require_replaceable(tmp_path / "link")


@pytest.mark.parametrize(
    "command",
    [
        "crawl b.pt", "query summary --format parquet", "check", "report", "export", "verify", "show-pickle b.pt",
        "graph b.pt --format dot", "diff b.pt b.pt", "probe b.pt", "runtime list", "runtime dump --python python",
    ],
)  # fmt: skip
def test_every_command_refuses_before_it_works(cli, place, command):
    model, _ = place("a.pt"), place("b.pt")
    assert "a.pt is a model" in cli(*command.split(), "-o", "a.pt", exit=2).stderr
    assert model.read_bytes() == (FIXTURES / "torch/state_dict.pt").read_bytes()


@pytest.mark.parametrize(
    "words",
    [
        ["check", MODEL, "--baseline", "input.json"],
        ["check", MODEL, "--baseline", "new.json", "--write-baseline"],
        ["check", MODEL, "--runtime", "torch-lite==1.13:input.json"],
        ["check", MODEL, "--config", "team.toml"],
        ["query", "FROM 'input.json'"],
    ],
)
def test_an_input_is_not_replaced_whatever_it_holds(cli, tmp_path, words):
    write(tmp_path / "input.json", '["aten::add"]')
    write(tmp_path / "team.toml", '[[targets]]\npaths = ["a"]\nruntimes = ["input.json"]')
    output = "new.json" if "new.json" in words else "input.json"
    assert "is this command's input" in cli(*words, "-o", output, exit=2).stderr


def test_a_baseline_is_written_over_nothing_else(tmp_path):
    for other in (copy("paddle/cnn_pir/model.json", tmp_path / "model.json"), write(tmp_path / "server.json", DUMP)):
        with pytest.raises(UsageError, match="is not a baseline"):
            modelindex.check(MODEL, baseline=other, write_baseline=True)


def test_the_warehouse_is_left_alone_but_may_hold_reports(scratch_warehouse):
    modelindex.crawl(MODEL)
    files = [file for file in scratch_warehouse.rglob("*") if file.is_file()]
    assert any(file.suffix == ".parquet" for file in files)
    for file in [*files, scratch_warehouse / "commits/00000099"]:
        with pytest.raises(UsageError, match=Kept.WAREHOUSE):
            require_replaceable(file)
    require_replaceable(write(scratch_warehouse / "fleet.html", "<html>"))


@pytest.mark.parametrize(
    "words",
    [
        *(["check", "--fail-on", "never", "-o", f"out.{it}"] for it in ("json", "sarif", "xml", "md")),
        *(["inspect", MODEL, "-o", f"out.{it}"] for it in ("json", "txt")),
        ["query", "SELECT count(*) AS findings FROM artifacts", "-o", "out.jsonl"],
        ["query", "summary", "-o", "out.parquet"],
        ["graph", MODEL, "-o", "out.png"],
        ["report", "-o", "out.html"],
        ["export", "-o", "out.json"],
    ],
    ids=lambda words: f"{words[0]}-{words[-1]}",
)
def test_last_nights_report_is_replaced(cli, tmp_path, words):
    modelindex.crawl(MODEL)
    cli(*words)
    first = (tmp_path / words[-1]).stat().st_ino
    cli(*words)
    assert (tmp_path / words[-1]).stat().st_ino != first


def test_a_long_report_in_any_script_is_text(tmp_path):
    require_replaceable(write(tmp_path / "out.txt", "模" * 30_000))


def test_only_a_dump_replaces_a_dump(cli, tmp_path):
    write(tmp_path / "server.json", DUMP)
    assert "cannot run absent" in cli("runtime", "dump", "--python", "absent", "-o", "server.json", exit=2).stderr


def test_fix_replaces_only_a_model_and_only_by_force(place, tmp_path):
    np.savez("feed.npz", x=np.ones(1))
    write(tmp_path / "known.json", BASELINE)
    for output, force, message in [
        (place("a.pt"), False, "--force"),
        ("known.json", True, "baseline"),
        ("feed.npz", True, "feed"),
    ]:
        with pytest.raises(UsageError, match=message):
            modelindex.fix(MODEL, output, optimize=True, force=force, inputs=Feed("feed.npz"))


def test_probe_saves_over_nothing_without_force(tmp_path):
    found = Probe(
        [NamedArray("x", "float32", np.ones(1, "float32"))], [NamedArray("y", "float32", np.ones(2, "float32"))]
    )
    earlier = write(tmp_path / "values/y.npy", "earlier")
    with pytest.raises(UsageError, match=r"y\.npy exists.*--force"):
        found.save(tmp_path)
    assert earlier.read_text() == "earlier" and not (tmp_path / "feeds").exists()
    found.save(tmp_path, force=True)
    assert np.load(earlier).tolist() == [1, 1]
