"""The verdicts on pickles, held against the real loaders: `verify`, the mending lines, `fix` and `runtime dump`."""

import json
import re
import subprocess
from pathlib import Path

import modelindex
import pytest
from checking import FIXTURES, copy, write
from modelindex.frameworks.process.launcher import Environment

pytestmark = pytest.mark.frameworks
PICKLES = FIXTURES / "pickles"
RUNTIMES = ["torch==2.10+cpu", "scikit-learn==1.9", "numpy==2.4"]


def refused(paths=None, **options):
    return {it.path: it for it in modelindex.check(paths, rules="incompatible-runtime", **options).findings}


@pytest.mark.parametrize(
    "policy",
    ["", 'weights-only = false\nmap-location = "cpu"', 'safe-globals = ["numpy.*", "collections.*", "torch.*"]'],
)
def test_verify_makes_the_call_that_check_judges(framework_python, tmp_path, policy):
    copy("pickles/torch" if policy else "pickles", tmp_path / "fleet")
    copy("pickles/torch/rng_state.pt", tmp_path / "fleet/rng_state.pth")
    config = write(tmp_path / "modelindex.toml", policy)
    modelindex.crawl(tmp_path / "fleet")
    verdicts = modelindex.verify(environment=Environment(str(framework_python)), trust=True, jobs=1, config=config)
    assert {it.result for it in verdicts} == {"loaded", "refused"}
    assert {it.path for it in verdicts if it.is_refusal} == refused(runtimes=RUNTIMES, config=config).keys()


def test_each_mending_line_makes_the_file_load(framework_python):
    findings = refused(PICKLES / "torch", runtimes="torch==2.10").values()
    single = (it for it in findings if "Also" not in it.message)
    lines = {it.path: line[1] for it in single if (line := re.search(r"`(from .*?)`", it.fix))}
    assert {"namespace", "numpy_values", "generator", "whole_module"} <= {Path(path).stem for path in lines}
    program = "import torch; own = torch.serialization.get_safe_globals()\n" + "".join(
        f"torch.serialization.clear_safe_globals(); torch.serialization.add_safe_globals(own)\n"
        f"{line}; torch.load({path!r})\n"
        for path, line in lines.items()
    )
    subprocess.run([framework_python, "-c", program], check=True)


def test_fix_saves_what_a_plain_torch_load_reads(framework_python, tmp_path):
    for name in ("main_class", "windows_path", "numpy_values", "legacy_module"):
        environment = Environment(str(framework_python))
        done = modelindex.fix(
            PICKLES / f"torch/{name}.pt", tmp_path / f"{name}.pt", runtimes=RUNTIMES[0], environment=environment
        )
        assert done.comparisons
        assert done.remaining == []
    program = """import torch
assert list(torch.load("main_class.pt")) == ["scale", "head.weight", "head.bias"]
assert torch.load("windows_path.pt")["extra"] == "runs\\\\1"
number, array, *lists = torch.load("numpy_values.pt")["extra"]
assert (number, array.dtype, array.tolist(), lists[0]) == (0.5, torch.uint8, [0, 1, 2], ["a"])
assert torch.equal(torch.load("legacy_module.pt")["weight"], torch.load("windows_path.pt")["model"]["weight"])"""
    subprocess.run([framework_python, "-c", program], check=True, cwd=tmp_path)


def test_fix_takes_objects_that_refer_to_their_parents(framework_python, tmp_path):
    save = """import torch
class Node: pass
class Tagged(torch.Tensor): pass
root = Node(); root.child = Node(); root.child.parent, root.child.weight = root, torch.ones(2).as_subclass(Tagged)
torch.save(root, "old.pt")"""
    subprocess.run([framework_python, "-c", save], check=True, cwd=tmp_path)
    environment = Environment(str(framework_python))
    done = modelindex.fix(
        tmp_path / "old.pt", tmp_path / "new.pt", state_dict=True, runtimes=RUNTIMES[0], environment=environment
    )
    assert ([it.name for it in done.comparisons], done.remaining) == (["child.weight"], [])


def test_a_dump_resolves_the_names_of_the_fleet(framework_python, tmp_path, cli):
    write(tmp_path / "fleet/absent.pkl", b"\x80\x02cnumpy\nndarray\ncacme\nNet\n\x86.")
    write(tmp_path / "fleet/present.pkl", b"\x80\x02cnumpy\nndarray\ncyaml\nLoader\n\x86.")
    modelindex.crawl(tmp_path / "fleet")
    dump = tmp_path / "host.json"
    cli("runtime", "dump", "--python", framework_python, "--loader", "numpy", "--resolve", "-o", dump)
    assert json.loads(dump.read_text())["frameworks"][0]["imports"]["yaml.Loader"] is True
    assert [it.message.partition(";")[0] for it in refused(runtimes=str(dump)).values()] == [
        "its pickle imports acme.Net"
    ]
