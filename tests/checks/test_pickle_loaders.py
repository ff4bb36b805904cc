"""torch.load, scikit-learn and numpy. `fixtures/pickles/truth.jsonl` holds what the real releases did."""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import modelindex
import pytest
from checking import FIXTURES, copy, edited_zip, found, write
from modelindex.checks.findings import Conversion
from modelindex.checks.runtimes import register_runtimes, resolve_runtime
from modelindex.crawler.ad_hoc import connect_paths

PICKLES = FIXTURES / "pickles"
AGREEMENT = Path(__file__).parents[2] / "bench" / "runtime_agreement.py"


def problems(paths, *specs, view="refusals"):
    with connect_paths(paths) as connection:
        register_runtimes(connection, [resolve_runtime(str(spec)) for spec in specs])
        return sorted(connection.execute(f"SELECT parse_filename(path), reason, subject FROM {view}").fetchall())


@pytest.fixture(scope="module")
def upgrade():
    runtimes = ["torch==2.10+cpu", "torch==2.5+cpu"]
    return modelindex.check([PICKLES / "torch", PICKLES / "sklearn"], runtimes=runtimes, rules="incompatible-runtime")


def test_every_refusal_of_the_real_releases_is_foreseen():
    command = [sys.executable, AGREEMENT, PICKLES / "truth.jsonl", "--root", FIXTURES]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    rows = [(line.split()[0], line.split()[-1]) for line in done.stdout.splitlines()[1:]]
    assert rows == [(call, "(100.0%)") for call in ("torch.load", "joblib.load", "pickle.load")]


@pytest.mark.parametrize(
    ("name", "message", "fix"),
    [
        (
            "namespace",
            "needs argparse.Namespace, datetime.date",
            "from datetime import date; torch.serialization.add_safe_globals([Namespace, date])",
        ),
        ("numpy_values", "needs numpy._core.multiarray._reconstruct", "UInt8DType"),
        ("protocol_4", "the opcode FRAME of protocols 4 and 5", "weights_only=False"),
        ("defaultdict", "fills a collections.defaultdict", "weights_only=False"),
        ("cuda", "it has tensors on cuda:0", 'map_location="cpu"'),
        ("main_class", "imports __main__.Net", "define it in the program"),
        ("windows_path", "imports pathlib.WindowsPath", "pathlib.PureWindowsPath"),
    ],
)
def test_a_finding_gives_the_line_that_mends_it(upgrade, name, message, fix):
    (finding,) = (it for it in upgrade.findings if it.key[1:] == (str(PICKLES / f"torch/{name}.pt"), "torch==2.10+cpu"))
    assert message in finding.message
    assert fix in finding.fix
    assert finding.conversion == Conversion(state_dict=True)


def test_an_upgrade_is_summed_up_by_cause(upgrade):
    (it,) = upgrade.summary.upgrades
    rows = [json.loads(line) for line in (PICKLES / "truth.jsonl").read_text().splitlines()]
    real = [(loads["2.5"], loads["2.10"]) for row in rows if (loads := row["extra"].get("torch.load"))]
    assert (it.old, it.new, it.models) == ("torch==2.5+cpu", "torch==2.10+cpu", len(real))
    assert (it.breaks, it.mends) == (real.count((True, False)), real.count((False, True)))
    assert [cause.reason for cause in it.causes] == ["weights-only", "weights-only-opcode"]
    assert it.causes[0].subjects["argparse.Namespace"] == 1


def test_the_summary_names_the_call_and_what_was_left_open(upgrade):
    assert upgrade.summary.calls["torch==2.10+cpu"] == ["torch.load(path)"]
    assert upgrade.summary.conditions == {"if numpy can be imported": 3}
    assert upgrade.summary.unjudged == {"pickle": 12}


def test_a_name_that_runs_code_is_never_advised_as_safe(tmp_path):
    path = edited_zip(
        "pickles/torch/namespace.pt", tmp_path / "a.pt", ("data.pkl", b"argparse\nNamespace", b"os\nsystem")
    )
    (finding,) = modelindex.check(path, runtimes="torch==2.10", rules="incompatible-runtime").findings
    assert "do not add os.system" in finding.fix
    assert "add_safe_globals(" not in finding.fix


def test_a_team_says_once_how_it_loads(tmp_path, cli):
    for folder in ("open", "listed", "plain"):
        for name in ("namespace", "cuda", "main_class"):
            copy(f"pickles/torch/{name}.pt", tmp_path / folder / f"{name}.pt")
    policy = write(
        tmp_path / "modelindex.toml",
        """runtimes = ["torch==2.5+cpu"]
        [[targets]]
        paths = ["open/**"]
        weights-only = false
        map-location = "cpu"
        [[targets]]
        paths = ["listed/**"]
        safe-globals = ["argparse.Namespace", "datetime.*", "__main__.Net", "torch.nn.*"]""",
    )
    result = modelindex.check(tmp_path, config=policy, runtimes="torch==2.13+cpu", rules="incompatible-runtime")
    refused = [str(Path(it.path).relative_to(tmp_path).with_suffix("")) for it in result.findings]
    assert refused == ["listed/cuda", "open/main_class", "plain/cuda", "plain/main_class", "plain/namespace"]
    text = cli("check", tmp_path, "--config", policy, "--runtime", "torch==2.13+cpu", exit=1).stdout
    assert "Going from torch==2.5+cpu to torch==2.13+cpu breaks 1 of 9 models." in text
    assert "torch.load(path, weights_only=False, map_location='cpu')" in text


def test_a_runtime_file_says_it_too(tmp_path):
    file = write(tmp_path / "server.yaml", "extends: torch==2.10+cpu\nweights-only: false\nmap-location: cpu\n")
    assert problems(PICKLES / "torch", file) == [
        ("main_class.pt", "main", "__main__.Net"),
        ("windows_path.pt", "path", "pathlib.WindowsPath"),
    ]


def test_weights_only_is_judged_where_it_is_not_yet_the_default(tmp_path):
    """torch 2.2.2 loads these two alone."""
    file = write(tmp_path / "server.yaml", "extends: torch==2.2+cpu\nweights-only: true\n")
    refused = {name for name, _, _ in problems(PICKLES / "torch", file)}
    assert {path.name for path in (PICKLES / "torch").iterdir()} - refused == {"legacy.pt", "protocol_3.pt"}


def test_a_trainers_files_are_judged_as_it_loads_them(tmp_path):
    files = {"rng_state_0.pth": "rng_state", "training_args.bin": "namespace", "optimizer.pt": "cuda"}
    for name, fixture in (files | {"model.pt": "rng_state", "rng_state.pth": "namespace"}).items():
        copy(f"pickles/torch/{fixture}.pt", tmp_path / name)
    assert {name for name, _, _ in problems(tmp_path, "torch==2.10+cpu")} == {"model.pt", "rng_state.pth"}


def test_a_device_counts_only_against_a_host_without_it(tmp_path):
    cuda = PICKLES / "torch/cuda.pt"
    for devices in (["cpu"], ["cpu", "cuda:0"]):
        facts = {"framework": "torch", "release": "2.10.0", "devices": devices}
        write(tmp_path / f"{len(devices)}.json", json.dumps({"modelindex_runtime": 1, "frameworks": [facts]}))
    assert problems(cuda, "torch==2.10", tmp_path / "2.json") == []
    assert problems(cuda, tmp_path / "1.json") == [("cuda.pt", "device", "cuda:0")]
    lite = edited_zip("torch/lite.ptl", tmp_path / "a.ptl", ("data.pkl", b"\x03\0\0\0cpu", b"\x06\0\0\0cuda:0"))
    assert problems(lite, "torch-lite==2.10") == [("a.ptl", "device", "cuda:0")]


def test_code_that_names_a_gpu_fails_when_it_is_reached(tmp_path):
    line = b'  y = torch.device("cuda:0")\n    return '
    lite = edited_zip("torch/lite.ptl", tmp_path / "a.ptl", ("linear.py", b"  return ", line))
    assert problems(lite, "torch-lite==2.10", "torch==2.10", view="failing_calls") == [("a.ptl", "device", "cuda")]


def test_a_compressed_checkpoint_loads_only_after_decompression(tmp_path):
    path = write(tmp_path / "model.pt.gz", gzip.compress((PICKLES / "torch/plain.pt").read_bytes()))
    summary = modelindex.check(path, runtimes="torch==2.10", rules="incompatible-runtime").summary
    assert summary.conditions == {"only after decompression, as torch reads no gzip": 1}


def test_an_array_from_python_2_needs_an_encoding(tmp_path):
    dtype = b"cnumpy\ndtype\nU\x02u1K\0K\1\x87R(K\3U\1|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\0tb"
    array = b"\x80\2cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\0\x85U\1b\x87R(K\1K\2\x85" + dtype
    write(tmp_path / "binary.pkl", array + b"\x89U\2\xff\1tb.")
    write(tmp_path / "ascii.pkl", array + b"\x89U\2\1\1tb.")
    assert problems(tmp_path, "numpy==1.26") == [("binary.pkl", "encoding", "python2_array")]


def test_a_model_that_its_target_cannot_judge_is_a_finding(tmp_path):
    for folder in ("app", "elsewhere"):
        copy("torch/lite.ptl", tmp_path / folder / "lite.ptl")
        copy("torch/state_dict.pt", tmp_path / folder / "weights.pt")
    policy = write(tmp_path / "modelindex.toml", '[[targets]]\npaths = ["app/**"]\nruntimes = ["torch-lite==1.13"]')
    assert found("unjudged", tmp_path, config=policy) == [("weights.pt", "warning")]


def test_what_todays_scikit_learn_refuses_is_outdated():
    outdated = ["boosting_1_2", "boosting_1_5", "neighbors_1_2", "tree_1_2"]
    assert found("outdated-version", PICKLES / "sklearn") == [(f"{it}.joblib", "warning", "pickle") for it in outdated]
    assert found("outdated-version", PICKLES / "sklearn/tree_1_2.joblib", runtimes="scikit-learn==1.2") == []


def test_which_names_the_call_and_its_conditions_in_a_few_lines(cli):
    text = cli("runtime", "which", PICKLES / "torch/cuda.pt", FIXTURES / "torch/lite_optimized.ptl").stdout
    assert 'with torch.load(path), on a host with cuda:0, or with map_location="cpu"' in text
    assert len(text.splitlines()) <= 15
