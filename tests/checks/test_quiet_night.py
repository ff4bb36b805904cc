"""What a team does on purpose, night after night, is no news."""

import shutil
from pathlib import Path

import modelindex
import pytest

pytestmark = pytest.mark.usefixtures("in_tmp_path")
FIXTURES = Path(__file__).parents[1] / "fixtures"


def found(rule, **options):
    return [(Path(it.path).name, it.severity) for it in modelindex.check(".", rules=rule, **options).findings]


def test_what_the_trainer_and_lightning_pickle_is_allowed():
    paths = [FIXTURES / "models" / name for name in ("run", "accelerate", "loose/lightning.ckpt")]
    assert modelindex.check(paths, rules="unexpected-import").findings == []


@pytest.mark.parametrize("name", ["checkpoint-{}/model.pth", "epoch={0}-val_loss=0.{0}.ckpt", "step_{}.pt"])
def test_a_baseline_follows_a_runs_checkpoints_but_not_their_damage(place, name):
    rules, old = ["outdated-version", "damaged"], place(f"run/{name.format(9)}", "legacy.pth")
    place(f"run/{name.format(8)}", b"")
    modelindex.check(".", rules=rules, baseline="known.json", write_baseline=True)
    old.unlink()
    place(f"run/{name.format(10)}", "legacy.pth")
    news = [place(f"run/{name.format(11)}", b""), place(f"run2/{name.format(10)}", "legacy.pth")]
    result = modelindex.check(".", rules=rules, baseline="known.json")
    assert ([it.path for it in result.findings], result.summary.notices) == (list(map(str, news)), [])


def test_a_servers_torchscript_gets_no_advice_for_phones(place):
    shutil.copytree(FIXTURES / "models/triton/ranker", "ranker")
    place("serving/served.pt", "script.pt"), place("unknown.pt", "script.pt")
    assert found("unoptimized") == [("unknown.pt", "note")]


def test_lightnings_last_checkpoint_is_no_duplicate(place):
    for name in ("epoch=1.ckpt", "last.ckpt"):
        shutil.copy(FIXTURES / "models/loose/lightning.ckpt", name)
    assert found("duplicate", checksum=True) == []


def test_a_data_archive_that_cannot_be_opened_is_a_note(place):
    for name in ("datasets/faces.7z", "train_images.7z", "data/release.7z", "datasets/weights.7z"):
        place(name, b"7z\xbc\xaf\x27\x1c" + bytes(64))
    assert found("unread") == [
        ("release.7z", "error"), ("weights.7z", "error"), ("faces.7z", "note"), ("train_images.7z", "note"),
    ]  # fmt: skip


def test_one_cause_in_many_files_is_one_line(place, cli):
    for number in range(5):
        place(f"{number}.pth", "legacy.pth")
    check = ["check", ".", "--rule", "outdated-version", "--fail-on", "never"]
    brief, whole = cli(*check).stdout, cli(*check, "--all").stdout
    assert ("0.pth and 4 other files: " in brief, brief.count(".pth"), whole.count(".pth")) == (True, 1, 5)
