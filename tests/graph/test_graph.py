"""`graph`, judged by what Graphviz makes of its DOT."""

import pickle
import shutil
import sys
from collections import Counter
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import modelindex
import numpy as np
import pygraphviz
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from modelindex.errors import UsageError
from modelindex.formats.graph import Body, Node, Value, subgraph
from modelindex.graph.collapse import collapse, overview
from modelindex.graph.dot import to_dot
from modelindex.graph.flow import Group, to_flow

FIXTURES = Path(__file__).parents[1] / "fixtures"
SVG = "{http://www.w3.org/2000/svg}"


class Seen(NamedTuple):
    texts: dict[str, list[str]]
    """Of each node, its title first."""
    edges: list[tuple[str, str]]
    """By the nodes' titles."""
    shaded: list[str]
    boxes: list[str]

    @property
    def titles(self):
        return [lines[0] for lines in self.texts.values()]

    def node(self, title):
        return next(lines[1:] for lines in self.texts.values() if lines[0] == title)


def seen(dot):
    graph = pygraphviz.AGraph(string=dot)
    picture = ElementTree.fromstring(graph.draw(format="svg", prog="dot"))

    def texts(kind):
        groups = picture.findall(f".//{SVG}g[@class='{kind}']")
        return {group.findtext(f"{SVG}title"): [text.text for text in group.iter(f"{SVG}text")] for group in groups}

    def shaded(box):
        inner = (name for child in box.subgraphs() for name in shaded(child))
        return box.nodes() if box.graph_attr.get("fillcolor") else inner

    nodes = dict(sorted(texts("node").items(), key=lambda node: int(node[0][1:])))
    edges = [(nodes[tail][0], nodes[head][0]) for tail, head in graph.edges()]
    return Seen(nodes, edges, [nodes[name][0] for name in shaded(graph)], [box[0] for box in texts("cluster").values()])


def look(name, **options):
    return seen(modelindex.draw(FIXTURES / name, **options).dot)


def chain(titles, skip=1):
    """Each node reads the one before it, and the one `skip` before it."""
    values = {place: Value(f"v{place}", "float32", [8]) for place in range(len(titles))}
    nodes = [
        Node(title, [("", values.get(place - 1)), ("", values.get(place - skip))], [values[place]])
        for place, title in enumerate(titles)
    ]
    return to_flow([subgraph("chain", [], [], Body(nodes))])


def checkpoint(names):
    return pickle.dumps({name: np.zeros(shape, np.float32) for name, shape in names.items()})


@pytest.mark.parametrize(
    "name",
    [
        *("paddle/cnn", "paddle/cnn_pir", "paddle/control_flow", "paddle/control_flow_pir", "paddle/fluid"),
        *("paddle/training/ckpt.pdmodel", "paddle/lite/x86.nb", "executorch/stateful.pt2", "executorch/conv.etrecord"),
        *("executorch/conv.pte", "executorch/methods.pte", "executorch/partial.pte", "executorch/portable.bpte"),
        *("other/gated.onnx", "other/external/model.onnx", "tensorflow_coreml/affine.tflite"),
        *("torch/lite_optimized.ptl", "torch/lite_two_methods.ptl", "torch/lite_v4.ptl", "executorch/lite.ff"),
    ],
)
def test_every_operator_is_drawn_as_often_as_it_is_called(name):
    model = modelindex.inspect(FIXTURES / name)
    main = {graph.name for graph in model.graphs if graph.kind not in ("exported", "recorded", "function")}
    called = Counter()
    for operator in model.operators:
        if operator.graph in main and operator.name not in ("builtin.parameter", "Constant"):
            called[operator.name] += operator.count
    assert {title: count for title, count in Counter(look(name).titles).items() if title in called} == called


def test_a_paddle_operator_shows_its_weights_and_results():
    picture = look("paddle/mlp")
    assert picture.node("lookup_table_v2") == [
        "embedding_0.w_0",
        "float32 [7, 4]",
        "embedding_0.tmp_0",
        "float32 [-1, 4]",
    ]
    assert {("feed", "lookup_table_v2"), ("elu", "top_k_v2"), ("top_k_v2", "fetch"), ("elu", "fetch")} <= set(
        picture.edges
    )
    assert "input" not in picture.titles


def test_a_training_program_shows_the_input_that_no_operator_feeds():
    assert look("paddle/training/ckpt.pdmodel").node("input") == ["image", "float32 [-1, 3, 8, 8]"]


def test_branches_and_loops_are_boxes():
    picture = look("paddle/control_flow_pir")
    assert sorted(picture.boxes) == ["body", "else", "then"]
    assert {("pd_op.add", "pd_op.elu"), ("pd_op.if", "pd_op.while"), ("pd_op.while", "pd_op.fetch")} <= set(
        picture.edges
    )


def test_a_pte_is_connected_through_its_delegates():
    picture = look("executorch/conv.pte")
    order = ["input", "XNNStaticTranspose", "XNNConv2d", "XNNStaticTranspose", "aten::mean.out", "XNNFullyConnected"]
    assert sorted(picture.edges) == sorted(pairwise([*order, "output"]))
    assert sorted(picture.shaded) == sorted(title for title in order if title.startswith("XNN"))


def test_both_branches_of_a_pte_lead_to_its_output():
    picture = look("executorch/branches.pte")
    assert picture.titles.count("move") == sum(tail == "move" for tail, _ in picture.edges) > 1


def test_a_lowered_graph_shades_the_bodies_of_its_delegate_calls():
    inside = [row for row in modelindex.inspect(FIXTURES / "executorch/lowered.etrecord").operators if row.delegate]
    assert (
        set(look("executorch/lowered.etrecord").shaded) - {"input", "output"} == {row.name for row in inside} != set()
    )


def test_a_delegate_whose_blob_is_opaque_is_one_shaded_node():
    data = (FIXTURES / "executorch/conv.pte").read_bytes().replace(b"XnnpackBackend", b"SomeNpuBackend")
    picture = seen(modelindex.draw(data).dot)
    order = ["input", "delegate call", "aten::mean.out", "delegate call", "output"]
    assert sorted(picture.edges) == sorted(pairwise(order))
    assert picture.shaded == ["delegate call"] * 2


def test_an_etrecord_shades_what_its_program_delegates():
    picture = look("executorch/partial.etrecord")
    assert set(picture.shaded) == {"aten.view_copy.default", "aten.permute_copy.default"}
    assert "first.bias" in picture.node("aten.addmm.default")


def test_an_etrecord_alone_says_where_it_cannot_tell():
    picture = seen(modelindex.draw((FIXTURES / "executorch/partial.etrecord").read_bytes()).dot)
    assert "or not delegated" in picture.node("aten.addmm.default")


def test_one_method_can_be_picked():
    methods = [
        graph.name for graph in modelindex.inspect(FIXTURES / "executorch/methods.pte").graphs if graph.kind == "method"
    ]
    assert set(methods) <= set(look("executorch/methods.pte").boxes)
    assert not set(methods) & set(look("executorch/methods.pte", graph=methods[0]).boxes)
    with pytest.raises(UsageError, match=methods[0]):
        look("executorch/methods.pte", graph="backward")


@pytest.mark.parametrize("name", ["script.pt", "lite.ptl", "whole_module.pt", "legacy_module.pth"])
def test_a_module_tree_has_classes_and_tensors(name):
    picture = look(f"torch/{name}", graph="modules")
    assert sorted(picture.edges) == [("model", "bn"), ("model", "conv"), ("model", "fc")]
    assert picture.node("fc") == ["Linear", "weight", "float32 [5, 8]", "bias", "float32 [5]"]


def test_a_checkpoint_is_a_tree_of_its_names():
    assert {("model", "optimizer"), ("optimizer", "state"), ("model", "conv")} <= set(
        look("torch/training.pth.tar").edges
    )


def test_around_keeps_what_is_near_and_marks_the_cuts():
    picture = look("paddle/mlp", around="linear_5.w_0", depth=1)
    order = ["… elementwise_add", "elu", "matmul_v2", "elementwise_add", "… elu"]
    assert sorted(picture.edges) == sorted(pairwise(order))


def test_around_takes_a_glob_and_suggests_names():
    assert look("paddle/mlp", around="linear_1?.w_0", depth=0).titles.count("matmul_v2") == 2
    with pytest.raises(UsageError, match="similar names: lookup_table_v2"):
        look("paddle/mlp", around="lookup")


def test_repeated_layers_are_drawn_once():
    picture = seen(to_dot(collapse(chain(["embed", *["matmul", "add", "relu", "add"] * 500, "softmax"], 4), 300), ""))
    summary = "the 4 nodes before, 499 more times"
    assert picture.titles == ["embed", "matmul", "add", "relu", "add", summary, "softmax"]
    assert picture.node(summary) == ["998 add", "499 matmul", "499 relu", "v2000", "float32 [8]"]


def decoder(layers, odd=None):
    """Each layer has 5 delegate calls of 12 operators, with a kernel call after each."""
    flow = chain([f"op{n}" if n % 13 < 12 else "mean" for _ in range(layers) for n in range(65)], 1)
    for place, node in enumerate(flow.nodes):
        node.module = f"model.layers.{place // 65}.attn"
        if place % 13 == 0:
            call = Group(f"call {place // 13}", delegate="XnnpackBackend")
        node.group = call if node.title != "mean" else None
    if odd:
        flow.nodes[odd].title = "sort"
    return flow


def test_by_default_like_layers_and_delegate_calls_are_folded():
    titles = [node.title for node in overview(decoder(3), 300).nodes]
    assert titles == [*["12 operators", "mean"] * 5, "model.layers.1 … model.layers.2: 2 more like model.layers.0"]


def test_a_layer_that_does_something_else_is_not_folded_away():
    titles = [node.title for node in overview(decoder(3, odd=2 * 65 + 12), 300).nodes]
    assert "sort" in titles and "model.layers.1: 1 more like model.layers.0" in titles


def test_by_default_unnamed_layers_are_folded_unless_the_graph_is_small():
    layer = [f"op{n}" for n in range(20)]
    assert len(overview(chain(layer * 2, 1), 300).nodes) == 40
    assert overview(chain(layer * 3, 1), 300).nodes[20].title == "the 20 nodes before, 2 more times"


@settings(max_examples=50, deadline=None)
@given(
    st.lists(st.text("abcde", min_size=1, max_size=30), min_size=1, max_size=20), st.integers(1, 9), st.integers(10, 60)
)
def test_a_collapsed_flow_fits_stays_in_order_and_accounts_for_every_node(runs, skip, most):
    titles = [title for number, run in enumerate(runs) for title in run * (number % 4 + 1)]
    nodes = collapse(chain(titles, skip), most).nodes
    assert len(nodes) <= most
    assert all(nodes[place - 1] in node.sources for place, node in enumerate(nodes) if place)
    assert all(nodes.index(source) < place for place, node in enumerate(nodes) for source in node.sources)
    drawn = [node.title for node in nodes if node.kind != "summary"]
    folded = [title for node in nodes for count, title in map(str.split, node.notes) for _ in range(int(count))]
    assert Counter(drawn + folded) == Counter(titles)


def test_like_modules_are_drawn_once():
    data = checkpoint(
        {f"layers.{number}.{part}.weight": size for number in range(1000) for size, part in enumerate("qk")}
    )
    assert seen(modelindex.draw(data).dot).titles == ["model", "layers", "0", "q", "k", "1 … 999: 999 more like 0"]


def test_a_wide_tree_of_unlike_modules_is_cut_to_fit():
    drawing = modelindex.draw(checkpoint({f"head{size}.weight": size for size in range(100)}), max_nodes=20)
    titles = seen(drawing.dot).titles
    assert len(titles) <= 20
    assert titles[-1] == f"{100 - (len(titles) - 2)} more modules"


@pytest.mark.parametrize("name", ['"]; a -> b [x="', "<b>&amp;</b>", r"\N\G\l", "权重", "a\0\x1b\nb"])
def test_a_name_from_a_file_stays_text(name):
    shown = name if name.isprintable() else r"a\x00\x1b\nb"
    assert list(seen(modelindex.draw(checkpoint({f"{name}.{name}": 1})).dot).texts.values()) == [
        ["model"],
        [shown, shown, "float32 [1]"],
    ]


@pytest.mark.parametrize(
    ("suffix", "start"), [("dot", b"digraph"), ("svg", b"<?xml"), ("PNG", b"\x89PNG"), ("pdf", b"%PDF")]
)
def test_the_suffix_chooses_the_format(cli, tmp_path, suffix, start):
    cli("graph", FIXTURES / "paddle/cnn/model", "-o", tmp_path / f"cnn.{suffix}")
    assert (tmp_path / f"cnn.{suffix}").read_bytes().startswith(start)


def test_dot_goes_to_stdout_and_notes_to_stderr(cli, tmp_path):
    shutil.copy(FIXTURES / "paddle/mlp/model.pdmodel", tmp_path)
    done = cli("graph", tmp_path, "--max-nodes", 20)
    assert "matmul_v2" in seen(done.stdout).titles
    assert "model.pdiparams is missing" in done.stderr
    assert "43 nodes are drawn as" in done.stderr


def test_a_failure_names_its_cause_and_writes_nothing(cli, tmp_path):
    cut = tmp_path / "cut.pte"
    cut.write_bytes((FIXTURES / "executorch/conv.pte").read_bytes()[:900])
    assert "truncated" in cli("graph", cut, "-o", tmp_path / "out.svg", exit=2).stderr
    assert ".dot, .svg, .png or .pdf" in cli("graph", cut, "-o", tmp_path / "out.jpg", exit=2).stderr
    assert "would replace it" in cli("graph", cut, "-o", cut, "--format", "dot", exit=2).stderr
    assert list(tmp_path.iterdir()) == [cut]


def test_dot_needs_no_extra_and_pictures_name_it(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    drawing = modelindex.draw(FIXTURES / "paddle/cnn")
    drawing.save(tmp_path / "cnn.gv")
    assert (tmp_path / "cnn.gv").read_text().startswith("digraph")
    with pytest.raises(UsageError, match=r"pip install pygraphviz"):
        drawing.save(tmp_path / "cnn.svg")
