"""The rows that follow from a model's graphs and weights."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial

from modelindex._native import Source
from modelindex.errors import DamagedError, RefusedError
from modelindex.formats.analysis import calls, weights
from modelindex.formats.analysis.macs import count_macs, heavy_operators
from modelindex.formats.graph import Graph
from modelindex.schema import Artifact, Tensor
from modelindex.storage.folder import ModelFile


def analyze_graph(
    artifact: Artifact,
    graph: Graph,
    *,
    is_final: bool = False,
    is_training: bool = False,
    functions: Sequence[Graph] = (),
) -> None:
    """For the graph that was added last, before its `functions`. It `is_final` if its runtime folds nothing."""
    with _unless_corrupt(artifact):
        if not any(map(heavy_operators, functions)):
            row = artifact.graphs[-1 - len(functions)]
            row.macs, row.delegated_macs = count_macs(graph)
    for each in () if is_training else (graph, *functions):
        analyze_calls(artifact, each, is_final=is_final)


def analyze_calls(artifact: Artifact, graph: Graph, *, is_final: bool) -> None:
    if not calls.may_be_wasteful(graph):
        return
    with _unless_corrupt(artifact):
        artifact.waste += calls.training_calls(graph)
        artifact.waste += calls.fake_quantization(graph)
        artifact.waste += calls.unfolded_batch_norms(graph) if is_final else ()


def analyze_weights(
    artifact: Artifact,
    read: Sequence[Graph] | Callable[[], set[str | None]],
    content: weights.Content,
    heads: weights.Heads | None = None,
) -> None:
    """`read` is the graphs, or gives the names of the tensors that they read without building their nodes."""
    with _unless_corrupt(artifact):
        find_read = read if callable(read) else partial(weights.names_read, read)
        artifact.waste += weights.wasted(artifact.tensors, find_read, content, heads)


def content_in(file: ModelFile) -> weights.Content:
    """For storages that are `@OFFSET` in this file, or `NAME@OFFSET` in a companion."""
    companion = cache(lambda name: file.folder and file.folder.open(name))

    def content(tensor: Tensor) -> Source | None:
        name, mark, offset = (tensor.storage or "").rpartition("@")
        source = companion(name) if name else file.source
        return source.slice(int(offset), weights.size_of(tensor)) if mark and source else None

    return content


@contextmanager
def _unless_corrupt(artifact: Artifact) -> Iterator[None]:
    """Nodes that cannot be followed cost these facts alone, and the model says so."""
    try:
        yield
    except (DamagedError, RefusedError) as error:
        artifact.note("not_analyzed", error)
