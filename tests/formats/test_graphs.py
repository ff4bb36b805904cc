"""The one graph type, as each format decodes to it."""

import json
import subprocess
from collections import Counter
from pathlib import Path

import modelindex
import pytest
from modelindex.formats.executorch.archive import Archive
from modelindex.formats.executorch.program import Program
from modelindex.formats.graph import Value, collecting_graphs
from modelindex.graph.draw import lite_graphs

FIXTURES = Path(__file__).parents[1] / "fixtures"
WRITE_ONNX = """
import sys, numpy as np, onnx
from onnx.helper import *
from onnx.numpy_helper import from_array

nodes = [
    make_node("Constant", [], ["training"], value=from_array(np.array(True))),
    make_node("Conv", ["x", "weight", ""], ["y"], auto_pad="VALID", group=1, strides=[2, 2]),
    make_node("Dropout", ["y", "ratio", "training"], ["z"]),
    make_node("SplitToSequence", ["z"], ["parts"], axis=0),
]
weights = [from_array(np.ones((4, 3, 3, 3), "f"), name) for name in ("weight", "spare")]
ports = [make_tensor_value_info("x", 1, ["n", 3, 8, 8])], [make_tensor_sequence_value_info("parts", 1, None)]
graph = make_graph(nodes, "main", *ports, [*weights, make_tensor("ratio", 1, [], [0.5])])
onnx.save(onnx.shape_inference.infer_shapes(make_model(graph), strict_mode=True), sys.argv[1])
"""
WRITE_RECORDS = """
import json, sys, torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower

net = torch.nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval()
for per_op in (False, True):
    exported, partitioner = torch.export.export(net, (torch.randn(1, 6, 16),)), XnnpackPartitioner(per_op_mode=per_op)
    edge = to_edge_transform_and_lower(exported, partitioner=[partitioner], generate_etrecord=True)
    outer, prefix = edge.exported_program().graph_module, f"{sys.argv[1]}/{per_op}"
    lowered = [getattr(outer, n.args[0].target) for n in outer.graph.nodes if "call_delegate" in str(n.target)]
    calls = [[n.target.__name__ for n in m.original_module.graph.nodes if n.op == "call_function"] for m in lowered]
    json.dump(calls, open(f"{prefix}.json", "w"))
    program = edge.to_executorch()
    open(f"{prefix}.pte", "wb").write(program.buffer)
    program.get_etrecord().save(f"{prefix}.etrecord")
"""
WRITE_LITE = """
import sys, torch
from torch import nn
from torch.jit.mobile import _backport_for_mobile

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(4, 4)

    def forward(self, x, steps: int):
        top, where = torch.topk(self.first(x), 2)
        left, right = top.chunk(2, 1)
        parts = [left]
        for _ in range(steps):
            parts.append(right.sin())
        y = torch.cat(parts)
        y.relu_()
        return (y.exp() if steps > 1 else y.log()), where

def save(net, name, **options):
    net._save_for_lite_interpreter(f"{sys.argv[1]}/{name}", **options)

net = torch.jit.script(Net())
save(net, "zip"), save(net, "flatbuffer", _use_flatbuffer=True)
_backport_for_mobile(f"{sys.argv[1]}/zip", f"{sys.argv[1]}/v5", 5)
save(torch.jit.script(nn.TransformerEncoderLayer(8, 2, 16).eval()), "encoder")
save(torch.jit.script(nn.GRUCell(4, 4)), "cell")
"""


def graphs_in(path):
    with collecting_graphs() as graphs:
        model = modelindex.inspect(FIXTURES / path)
    return model, graphs or lite_graphs(FIXTURES / path, model.format)


def call_of(path, operator):
    return next(node for graph in graphs_in(path)[1] for node in graph.walk() if node.operator == operator)


def plain(argument):
    if isinstance(argument, Value):
        return argument.stored or Value
    return list(map(plain, argument)) if isinstance(argument, list) else argument


@pytest.mark.parametrize(
    "path",
    [
        *(f"executorch/{name}" for name in ("branches.pt2", "conv.pte", "attention.etrecord", "lowered.etrecord")),
        *("paddle/control_flow", "paddle/control_flow_pir", "paddle/lite/x86.nb"),
        *("other/gated.onnx", "tensorflow_coreml/affine.tflite"),
    ],
)
def test_the_nodes_are_those_that_the_rows_count_and_are_read_only_on_request(path):
    model, graphs = graphs_in(path)
    needs_nodes = path in ("executorch/lowered.etrecord", "paddle/lite/x86.nb")  # to find their cost and waste
    assert any("body" in vars(graph) for graph in graphs) == needs_nodes
    nodes = Counter((graph.name, node.operator, node.delegate) for graph in graphs for node in graph.walk())
    assert nodes == {(row.graph, row.name, row.delegate): row.count for row in model.operators}


@pytest.mark.parametrize(
    "path",
    [
        *(f"executorch/{name}" for name in ("conv.pt2", "conv.etrecord", "portable.pte", "lite_optimized.ff")),
        *("paddle/cnn", "paddle/cnn_pir", "paddle/lite/x86.nb", "torch/lite.ptl", "torch/lite_optimized.ptl"),
        *("other/external/model.onnx", "tensorflow_coreml/affine.tflite"),
    ],
)
def test_weights_name_their_rows_and_the_inputs_lead_to_the_outputs(path):
    model, graphs = graphs_in(path)
    graph = next(graph for graph in graphs if graph.kind != "exported")
    rows = {row.name or row.storage: row.shape for row in model.tensors}
    bodies = [graph, *(body for node in graph.walk() for body in node.subgraphs)]
    assert {value.stored: value.sizes for each in bodies for value in each.body.weights} == rows != {}
    reached = set(graph.inputs)
    for node in graph.walk():
        reached.update(node.outputs if reached.intersection(node.inputs) else ())
    assert graph.outputs
    assert reached.issuperset(graph.outputs)


@pytest.mark.parametrize("path", ["torch/lite.ptl", "torch/lite_v4.ptl", "torch/lite_v5.ptl", "executorch/lite.ff"])
def test_bytecode_gives_arguments_in_every_version(path):
    arguments = [plain(value) for _, value in call_of(path, "aten::batch_norm").arguments]
    assert arguments == [Value, "bn.weight", "bn.bias", "bn.running_mean", "bn.running_var", False, 0.1, 1e-5, True]
    assert [plain(value) for _, value in call_of(path, "aten::mean.dim").arguments][:2] == [Value, [2, 3]]


def test_a_kernel_has_its_literals_and_no_out_argument():
    node = call_of("executorch/conv.pte", "aten::mean.out")
    assert [plain(value) for _, value in node.arguments] == [Value, [2, 3], False, None]


def test_an_onnx_body_reads_the_values_around_it():
    graph = graphs_in("other/gated.onnx")[1][0]
    gate, branch = graph.nodes[-2:]
    assert sorted(body.name for body in branch.subgraphs) == ["else_branch", "then_branch"]
    assert sorted(node.operator for node in graph.users[gate.outputs[0]]) == ["Erf", "Mul"]
    assert (gate.operator, graph.inputs[0].shape) == ("blocks.Gate", ["batch", 16])


def test_drawing_a_record_decodes_it_and_its_program_once(monkeypatch):
    made = []
    for kind in (Archive, Program):
        monkeypatch.setattr(
            kind, "__init__", lambda *args, init=kind.__init__: made.append(type(args[0])) or init(*args)
        )
    modelindex.draw(FIXTURES / "executorch/attention.etrecord")
    assert made == [Archive, Program]


@pytest.mark.frameworks
def test_delegate_calls_hold_what_executorch_lowered(framework_python, tmp_path):
    subprocess.run([framework_python, "-c", WRITE_RECORDS, tmp_path], check=True)
    for per_op in (False, True):
        steps = modelindex.read_etrecord(tmp_path / f"{per_op}.etrecord").instructions()
        lowered = json.loads((tmp_path / f"{per_op}.json").read_text())
        assert [sorted(step.operators) for step in steps if step.delegate] == list(map(sorted, lowered))


@pytest.mark.frameworks
def test_onnx_nodes_agree_with_onnx(framework_python, tmp_path):
    subprocess.run([framework_python, "-c", WRITE_ONNX, tmp_path / "model.onnx"], check=True)
    (graph,) = graphs_in(tmp_path / "model.onnx")[1]
    constant, conv, dropout, split = graph.nodes
    assert dict(conv.arguments[3:]) == {"auto_pad": "VALID", "group": 1, "strides": [2, 2]}
    assert [plain(value) for _, value in conv.arguments[:3]] == [Value, "weight", None]
    assert [value.literal for value in dropout.inputs] == [None, [0.5], [True]]
    assert (constant.outputs[0].stored, conv.inputs[1].literal) == ("training", None)
    assert (conv.outputs[0].dtype, conv.outputs[0].shape) == ("float32", ["n", 4, 3, 3])
    assert (dict(split.arguments)["axis"], split.outputs[0].kind) == (0, "sequence")
    assert [value.name for value in graph.body.weights if value not in graph.users] == ["spare"]


@pytest.mark.frameworks
def test_bytecode_is_followed_through_lists_loops_and_several_results(framework_python, tmp_path):
    (tmp_path / "write.py").write_text(WRITE_LITE)  # TorchScript compiles from a file
    subprocess.run([framework_python, tmp_path / "write.py", tmp_path], check=True)
    for name in ("zip", "flatbuffer", "v5"):
        (graph,) = graphs_in(tmp_path / name)[1]
        writers, sources = {value: value.name for value in graph.inputs}, {}
        for node in graph.walk():
            operator = node.operator.partition("::")[2].partition(".")[0]
            sources[operator] = [writers.get(value, value.stored) for value in node.inputs]
            writers |= dict.fromkeys(node.outputs, operator)
        assert sources == {
            "linear": ["x", "first.weight", "first.bias"],
            **{"topk": ["linear"], "chunk": ["topk"], "ListUnpack": ["chunk"], "Loop": ["steps"]},
            **{"sin": ["ListUnpack"], "append": ["ListUnpack", "sin"], "cat": ["append"], "relu_": ["cat"]},
            **{"gt": ["steps"], "If": ["gt"], "exp": ["relu_"], "log": ["relu_"]},
        }
        assert [writers[value] for value in graph.outputs] == ["If", "topk"]
    for name in ("encoder", "cell"):
        model, graphs = graphs_in(tmp_path / name)
        assert {value.stored for value in graphs[0].users} >= {row.name for row in model.tensors}
        assert len(graphs[0].outputs) == 1
