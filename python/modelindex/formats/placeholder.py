"""A .bin that is empty or holds a few zeros: a failed download, unless a graph beside it needs no other weights."""

from modelindex.errors import FormatError
from modelindex.schema import Artifact
from modelindex.storage.folder import ModelFile

_GRAPHS = (".xml", ".param")
"""OpenVINO's and ncnn's."""


def decode(file: ModelFile, artifact: Artifact) -> None:
    stem = file.name.rpartition(".")[0]
    if file.folder and any(file.folder.open(stem + suffix) is not None for suffix in _GRAPHS):
        raise FormatError("it belongs to the graph beside it")
    artifact.format = None
