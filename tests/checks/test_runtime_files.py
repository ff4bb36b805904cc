"""What users may name as a runtime, and the `runtime` command."""

import json
import sys
from pathlib import Path

import modelindex
import msgspec
import pytest
from modelindex.checks.runtimes import resolve_runtime
from modelindex.checks.runtimes.facts import DUMP_VERSION, Dump
from modelindex.errors import UsageError

FIXTURES = Path(__file__).parents[1] / "fixtures"
TRACED = """
include_all_operators: false
operators:
  aten::add.Tensor: {is_root_operator: true, include_all_overloads: false}
  aten::relu: {is_root_operator: true, include_all_overloads: true}
et_kernel_metadata: {}
"""


@pytest.fixture
def loader_of(tmp_path):
    def resolve(content, spec="runtime.yaml"):
        (tmp_path / "runtime.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        (loader,) = resolve_runtime(spec, tmp_path).loaders
        return loader

    return resolve


@pytest.mark.parametrize(
    "spec",
    ["torch-lite==1.10", "torch-lite==1.10.2", " Torch_Lite == 1.10.0+cpu", "torch-lite=v1.10", "torch-lite==1.10.*"],
)
def test_a_release_may_be_typed_as_package_managers_print_it(spec):
    assert resolve_runtime(spec).name == "torch-lite==1.10"


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("torch==1.1", r"no facts on torch==1\.1, only on 1\.4, 1\.5, .*runtime dump"),
        ("torch==2", "no facts"),
        ("torch-lite==1.4", r"only on 1\.6, "),
        ("tflite==2.1", "there are torch, torch-lite, .*executorch, paddle"),
        ("torch>=2.1", "neither a file nor a release"),
        ("absent.yaml", "neither a file nor a release"),
        ("torch==2.1:ops.yaml", "only torch-lite and executorch"),
        ("torch-lite==2.1:absent.yaml", "cannot read .*absent.yaml"),
        ("x" * 5000, "neither a file nor a release"),
        ("", "neither a file nor a release"),
    ],
)
def test_an_unknown_runtime_is_an_error(spec, message):
    with pytest.raises(UsageError, match=message):
        resolve_runtime(spec)


@pytest.mark.parametrize(
    "content",
    [
        "- aten::add.Tensor\n- aten::relu\n",
        "\ufeff# ours\r\n---\r\n- aten::add.Tensor  # why\r\n\r\n- 'aten::relu'\r\n-\r\n",
        "['aten::add.Tensor', 'aten::relu']",
        "aten::add.Tensor\naten::relu\n",
        "operators: [aten::add.Tensor, aten::relu]",
    ],
)
def test_a_plain_list_keeps_every_overload(loader_of, content):
    loader = loader_of(content)
    assert (loader.name, loader.selection.families) == ("torch-lite", {"aten::add", "aten::relu"})
    assert loader.selection.keeps("aten::add.Scalar")
    assert not loader.selection.keeps("aten::add_.Tensor")


def test_a_traced_list_keeps_the_overloads_that_it_names(loader_of):
    loader = loader_of(TRACED)
    assert loader.name == "torch-lite"
    assert [*map(loader.selection.keeps, ["aten::add.Tensor", "aten::add.Scalar", "aten::relu.out"])] == [1, 0, 1]
    assert loader_of(TRACED.replace("operators: false", "operators: true")).selection is None


@pytest.mark.parametrize(
    "content",
    [
        "operators: {aten::add.out: {}, my::op.out: {}}\net_kernel_metadata: {aten::add.out: [default]}",
        "- op: add.out\n  kernels: []\n- func: my::op.out(Tensor a, *, Tensor(a!) out) -> Tensor(a!)",
    ],
)
def test_executorch_lists_are_told_from_those_of_torch(loader_of, content):
    loader = loader_of(content)
    assert (loader.name, loader.selection.operators) == ("executorch", {"aten::add.out", "my::op.out"})
    assert loader.selection.keeps("executorch_prim::et_view.default")


@pytest.mark.parametrize(
    ("name", "metadata", "is_open"),
    [
        ("torch/lite.ptl", "kernel_metadata: {add_stub: [Float]}", True),
        ("torch/lite.ptl", "kernel_metadata: {add_stub: [Float]}\ninclude_all_non_op_selectives: true", False),
        ("executorch/portable.pte", "et_kernel_metadata: {aten::relu.out: ['v1/6;0,1|6;0,1']}", True),
        ("executorch/portable.pte", "et_kernel_metadata: {aten::relu.out: [default]}", False),
    ],
)
def test_a_selection_by_dtype_is_a_condition_of_the_verdict(tmp_path, name, metadata, is_open):
    operators = {operator.name: {} for operator in modelindex.inspect(FIXTURES / name).operators}
    (tmp_path / "ops.yaml").write_text(f"operators: {json.dumps(operators)}\n{metadata}")
    summary = modelindex.check(FIXTURES / name, runtimes=tmp_path / "ops.yaml", rules="incompatible-runtime").summary
    assert (summary.failed, ["dtypes" in it for it in summary.conditions]) == (False, [True] * is_open)


def test_a_plain_list_after_executorch_keeps_only_the_named_overloads(loader_of):
    loader = loader_of("aten::add.out,aten::relu.out", "executorch==1.4:runtime.yaml")
    assert loader.selection.keeps("aten::add.out")
    assert not loader.selection.keeps("aten::add.Scalar_out")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "lists no operators"),
        ("name: ci\njobs: {}", "lists no operators"),
        ("- relu", "'relu' is no name"),
        ("- 3", "Expected `str"),
        ("- a::b\n\t- c::d", "line 2, is not valid YAML"),
        ("[" * 100_000, "nested too deeply"),
        ("!!python/object/apply:os.getcwd []", "not valid YAML"),
        (b"\xff\xfe-\x00", "not UTF-8"),
        ("extends: torch==2.13\noperator: [a::b]", "unknown field `operator`"),
        ("backends: [CoreMLBackend]\noperators: [a::b]", "missing required field `extends`"),
        ("extends: runtime.yaml", "must be a release"),
        ('{"modelindex_runtime": 1, "frame', "not a valid runtime file"),
        ('{"modelindex_runtime": 99}', "another version"),
        ('{"modelindex_runtime": 1, "frameworks": []}', "describes no framework"),
        ('{"modelindex_runtime": 1, "frameworks": [{"framework": "paddle"}], "loaders": ["torch"]}', "must name"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_wrong_file_is_named_with_its_fault(loader_of, content, message):
    with pytest.raises(UsageError, match=message) as raised:
        loader_of(content)
    assert "runtime.yaml" in str(raised.value)


def test_a_dump_with_both_torch_loaders_gives_each_model_to_one(tmp_path):
    facts = resolve_runtime("torch==1.13").loaders[0].facts
    (tmp_path / "env.json").write_bytes(msgspec.json.encode(Dump(DUMP_VERSION, [facts])))
    full, lite = resolve_runtime("env.json", tmp_path).loaders
    assert "torchscript" in full.formats
    assert "torch_lite" in lite.formats
    assert not set(full.formats) & set(lite.formats)


def test_list_and_show(cli):
    rows = {row["runtime"]: row for row in json.loads(cli("runtime", "list", "--format", "json").stdout)}
    assert rows["torch-lite==1.10"]["bytecode"] == "3 to 7"
    assert {"torch==2.13", "executorch==1.4", "paddle==2.6"} <= rows.keys()
    assert "XnnpackBackend" in cli("runtime", "show", "executorch==1.4").stdout
    assert (
        "aten::add.Tensor,self other alpha"
        in cli("runtime", "show", "torch==2.13", "--operators", "--format", "csv").stdout
    )


def test_which_releases_load_a_model(cli, place):
    text = cli("runtime", "which", FIXTURES / "torch/lite_optimized.ptl", "--all").stdout
    assert "loads    torch-lite 1.12 to 2.12  with _load_for_lite_interpreter\n" in text
    assert "its bytecode version is 8; the release reads 3 to 4" in text
    cut = place("cut.ptl", (FIXTURES / "torch/lite.ptl").read_bytes()[:2000])
    (verdict,) = json.loads(cli("runtime", "which", cut, "--format", "json").stdout)
    assert (verdict["loads"], verdict["reasons"][0][:8]) == (False, "damaged:")
    assert "no model" in cli("runtime", "which", place("notes.txt", b"hello"), exit=2).stderr


def test_dump_says_why_it_cannot_run(cli, tmp_path):
    assert "cannot run" in cli("runtime", "dump", "--python", tmp_path / "absent", exit=2).stderr
    assert "has no paddle" in cli("runtime", "dump", "--python", sys.executable, "--loader", "paddle", exit=2).stderr


@pytest.mark.frameworks
@pytest.mark.parametrize("loader", ["torch", "paddle"])
def test_a_dump_of_a_real_release_equals_the_shipped_facts(cli, framework_python, tmp_path, loader):
    cli("runtime", "dump", "--python", framework_python, "--loader", loader, "-o", tmp_path / "dump.json")
    dumped = resolve_runtime("dump.json", tmp_path).loaders[0].facts
    shipped = resolve_runtime(f"{loader}=={dumped.release}").loaders[0].facts
    assert (dumped.versions, dumped.features) == (shipped.versions, shipped.features)
    common = [name for name in shipped.operators if name.startswith(("aten::", "pd_op.", "conv"))]
    assert [dumped.operators[name] for name in common] == [shipped.operators[name] for name in common]
