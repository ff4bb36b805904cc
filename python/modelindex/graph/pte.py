"""The methods of an ExecuTorch program as flows."""

from functools import partial

from modelindex._native import Source
from modelindex.formats.executorch import dataflow
from modelindex.formats.executorch.program import Method, Program, bundled_program
from modelindex.formats.wire.flatbuffer import root_table
from modelindex.graph.flow import FlowBuilder, Graphs, Node, Value, instructions
from modelindex.storage import Target, open_model


def pte_graphs(target: Target) -> Graphs:
    return _graphs(open_model(target).source)


def bundle_graphs(target: Target) -> Graphs:
    return _graphs(bundled_program(root_table(open_model(target).source)))


def _graphs(source: Source) -> Graphs:
    """Methods that only return a constant are drawn on request."""
    methods = Program(source).methods
    every = {method.name: partial(_add_method, method) for method in methods}
    computing = {method.name: every[method.name] for method in methods if method.constant_results is None}
    return Graphs(computing or every, every)


def _add_method(method: Method, builder: FlowBuilder) -> None:
    found = dataflow.read_dataflow(method)

    def value(key: str) -> Value:
        known = found.values.get(key) or dataflow.Value()
        return Value(known.name or key, known.dtype, known.shape)

    for key, known in found.values.items():
        if known.stored:
            builder.store(key, value(key))
    for key in found.inputs:
        builder.add(Node("input", "input"), writes={key: value(key)})
    for step in found.steps:
        node = Node(step.operator, name=instructions([step.instruction]))
        if step.delegate:
            node.group = builder.partition(step.delegate, [step.instruction])
        else:
            node.notes.append(node.name)
        builder.add(node, step.reads, {key: value(key) for key in step.writes}, is_branch=step.operator == "move")
    for key in found.outputs:
        builder.add(Node("output", "output", results=[value(key)]), [key])
