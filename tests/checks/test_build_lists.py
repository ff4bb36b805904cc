"""The operator lists that `query operator-union` writes for selective builds."""

import json
import subprocess
from pathlib import Path

import modelindex
import pytest
import yaml
from checking import FIXTURES, copy, found, write

pytestmark = pytest.mark.usefixtures("in_tmp_path")
PROGRAMS = [f"executorch/{name}.pte" for name in ("attention", "branches", "dynamic", "portable", "stateful")]
LITE = ["torch/lite_optimized.ptl", "executorch/lite_two_methods.ff"]


def crawl(*fixtures):
    for fixture in fixtures:
        copy(fixture, Path("models", Path(fixture).name))
    modelindex.crawl("models")


def refused(runtime, paths=None):
    return [name for name, *_ in found("incompatible-runtime", paths, runtimes=runtime)]


@pytest.mark.parametrize(
    ("models", "other", "release"),
    [(PROGRAMS[1:], PROGRAMS[0], "executorch==1.4"), (LITE, "torch/lite.ptl", "torch-lite==2.10")],
)
def test_a_list_admits_its_models_and_refuses_one_that_needs_more(cli, models, other, release):
    crawl(*models)
    assert not cli("query", "operator-union", "-o", "ops.yml").stderr
    for runtime in ("ops.yml", f"{release}:ops.yml"):
        assert modelindex.check(runtimes=runtime, rules="stale").summary.unjudged == {}
        assert refused(runtime) == []
        assert refused(runtime, FIXTURES / other) == [Path(other).name]


def test_programs_that_are_wholly_delegated_need_no_kernel(cli):
    crawl("executorch/external_xnnpack.pte", "executorch/external_xnnpack.ptd")
    cli("query", "operator-union", "-o", "ops.yaml")
    assert yaml.safe_load(Path("ops.yaml").read_text())["operators"] == {}
    assert refused("ops.yaml") == []
    assert refused("ops.yaml", FIXTURES / PROGRAMS[0]) == ["attention.pte"]


def test_a_list_says_which_models_it_leaves_out(cli):
    write(Path("models/cut.pte"), (FIXTURES / PROGRAMS[1]).read_bytes()[:900])
    crawl(PROGRAMS[0], "executorch/attention.etrecord", *LITE)
    notes = cli("query", "operator-union", "-o", "selected_operators.yaml").stderr
    assert "2 models for torch-lite" in notes and "cut.pte" in notes
    operators = yaml.safe_load(Path("selected_operators.yaml").read_text())["operators"]
    assert operators and all(name.startswith("aten::") for name in operators)
    assert "1 model for executorch" in cli("query", "operator-union", "-o", "ops.yaml").stderr
    assert "none among" in cli("query", "operator-union", "-p", "path=*.onnx", "--format", "yaml", exit=2).stderr


READERS = """
import json, sys, torch, yaml
from pathlib import Path
from executorch.codegen.tools import gen_oplist, gen_selected_op_variants
from torchgen.gen import get_custom_build_selector
from torch.jit.mobile import _export_operator_list, _load_for_lite_interpreter

programs = get_custom_build_selector(None, "selected_operators.yaml")
theirs = set()
for model in Path("models").glob("*.pte"):
    gen_oplist.gen_oplist(Path("theirs.yaml"), model_file_path=str(model))
    theirs |= yaml.safe_load(open("theirs.yaml"))["operators"].keys()
assert programs.operators.keys() == theirs, theirs ^ programs.operators.keys()
assert all(programs.et_get_selected_kernels(name, ["default"]) == ["default"] for name in theirs)
assert programs.et_get_selected_kernels("aten::tan.out", ["default"]) == []
gen_selected_op_variants.write_selected_op_variants("selected_operators.yaml", ".")

listed = yaml.safe_load(open("ops.yaml"))
models = map(_load_for_lite_interpreter, json.loads(sys.argv[1]))
needed = {name for model in models for name in _export_operator_list(model)}
assert set(listed) == needed, needed ^ set(listed)
lite = get_custom_build_selector([name.split(".")[0] for name in listed], None)
assert all(map(lite.is_operator_selected, needed)) and not lite.is_operator_selected("aten::tan")
"""


@pytest.mark.frameworks
def test_the_real_tools_read_the_lists_and_find_the_same_operators(cli, framework_python):
    crawl(*PROGRAMS, *LITE)
    for name in ("selected_operators.yaml", "ops.yaml"):
        cli("query", "operator-union", "-o", name)
    lite = json.dumps([str(FIXTURES / name) for name in LITE])
    done = subprocess.run([framework_python, "-c", READERS, lite], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
