"""ExecuTorch, torch.export and flatbuffer lite files, against what the frameworks' own loaders say about them."""

import json
from collections import Counter
from pathlib import Path

import modelindex
import numpy as np
import pytest

FIXTURES = Path(__file__).parents[1] / "fixtures" / "executorch"
CALL_DELEGATE = "higher_order.executorch_call_delegate"


def answers_in(folder):
    return json.loads((folder / "answers.json").read_text())


def noted(model, key):
    return [row.value for row in model.metadata if row.key == key]


def in_order(tensors):
    return sorted(tensors, key=lambda tensor: (tensor["name"] or "", tensor["dtype"], tensor["shape"]))


def counts(operators):
    return Counter(name for operator in operators for name in [operator.name] * operator.count)


def values(value):
    if isinstance(value, np.ndarray):
        return {"dtype": str(value.dtype), "values": value.tolist()}
    if isinstance(value, dict):
        return {key: values(item) for key, item in value.items()}
    return [values(item) for item in value] if isinstance(value, list | tuple) else value


def graph_facts(model, name):
    operators = [operator for operator in model.operators if operator.graph == name]
    outside = [operator for operator in operators if not operator.delegate or operator.name == CALL_DELEGATE]
    # A loader opens no delegate, but a graph that was recorded before delegation shows every operator.
    predates_delegation = model.format == "etrecord" and CALL_DELEGATE not in counts(operators)
    planned = dict(value.split("=") for value in noted(model, "planned_bytes"))
    return {
        "operators": counts(operators if predates_delegation else outside),
        "delegated": counts(operator for operator in operators if operator.delegate),
        "delegates": {delegate.backend: delegate.calls for delegate in model.delegates if delegate.graph == name},
        "planned_bytes": int(planned.get(name, 0)),
    } | {
        direction: [
            [port.name, port.dtype, port.shape]
            for port in model.ports
            if (port.graph, port.direction) == (name, direction) and port.dtype
        ]
        for direction in ("input", "output")
    }


def assert_agrees(path, answer):
    model = modelindex.inspect(path)
    assert (model.status, model.error) == ("ok", None)
    tensors = [{"name": row.name, "dtype": row.dtype, "shape": row.shape} for row in model.tensors]
    assert in_order(tensors) == in_order(answer["tensors"])

    found = {
        "prepacked": noted(model, "prepacked") == ["true"],
        "extra_files": noted(model, "extra_file"),
        "test_cases": noted(model, "test_cases"),
        "methods": sorted(graph.name for graph in model.graphs),
        "operators": sorted({operator.name for operator in model.operators}),
        "arguments": {row.name: row.arguments for row in model.operators if row.arguments is not None},
        "outside_delegates": counts(row for row in model.operators if row.graph == "forward" and not row.delegate),
    }
    for key in answer.keys() - {"tensors", "graphs", "record", "nodes", "weights"}:
        assert (found[key] if key in found else getattr(model, key)) == answer[key], key

    if "graphs" in answer:
        assert found["methods"] == sorted(answer["graphs"])
        for name, expected in answer["graphs"].items():
            facts = graph_facts(model, name)
            assert {key: facts[key] for key in expected} == expected
    if model.format == "etrecord":
        assert_record_agrees(modelindex.read_etrecord(path), answer)


def assert_record_agrees(record, answer):
    found = {key: values(getattr(record, key)) for key in answer["record"]} | {"graph_map": sorted(record.graph_map)}
    assert found == answer["record"]
    for (stored_as, nodes), program in zip(sorted(answer["nodes"].items()), by_name(record.edge_programs), strict=True):
        graph = program.graph
        listed = graph.nodes if CALL_DELEGATE in answer["graphs"][stored_as]["operators"] else graph.walk()
        assert sorted([node.operator, node.debug_handle] for node in listed) == nodes
        weights = {name: weight.numpy().tolist() for name, weight in program.state_dict.items()}
        assert weights == {name: weight["values"] for name, weight in answer["weights"][stored_as].items()}


def by_name(programs):
    return [programs[name] for name in sorted(programs)]


@pytest.mark.parametrize(
    ("path", "answer"),
    [
        pytest.param(folder / name, answer, id=f"{folder.name}/{name}")
        for folder in [FIXTURES, FIXTURES / "0.6", FIXTURES / "0.7"]
        for name, answer in answers_in(folder).items()
    ],
)
def test_agrees_with_the_loaders(path, answer):
    assert_agrees(path, answer)


@pytest.mark.frameworks
@pytest.mark.parametrize("name", answers_in(FIXTURES))
def test_agrees_with_the_loaders_on_fresh_files(fresh_fixtures, name):
    folder = fresh_fixtures("executorch")
    assert_agrees(folder / name, answers_in(folder)[name])
