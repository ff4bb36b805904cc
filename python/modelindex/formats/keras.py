"""Keras: a .keras zip of JSON and HDF5, or an HDF5 file alone, which may as well hold data and no model."""

import json
from collections import Counter
from collections.abc import Iterator
from math import prod
from typing import Any

from modelindex._native import Zip
from modelindex.errors import DamagedError
from modelindex.formats.facts import UNKNOWN, add_property
from modelindex.formats.graph import Graph, add_graph
from modelindex.formats.wire.hdf5 import Hdf5, NotListedError
from modelindex.schema import Artifact, Tensor
from modelindex.storage.folder import ModelFile

_WEIGHTS = "model.weights.h5"


def decode(file: ModelFile, artifact: Artifact) -> None:
    archive = Zip(file.source)
    version = _parse(archive.open("metadata.json").read(), "metadata.json").get("keras_version")
    artifact.producer_version = version if isinstance(version, str) else None
    _add_layers(artifact, _parse(archive.open("config.json").read(), "config.json"))
    if _WEIGHTS not in archive:
        artifact.tensor_count = UNKNOWN
        return
    try:
        artifact.tensors = _tensors(Hdf5(archive.open(_WEIGHTS)), _WEIGHTS)
    except NotListedError:
        artifact.tensor_count = UNKNOWN


def decode_hdf5(file: ModelFile, artifact: Artifact) -> None:
    try:
        content = Hdf5(file.source)
        artifact.format_version = str(content.version)
        attributes = content.root_attributes()
        # Keras 3 writes no attribute beside weights alone, but always a group `vars`.
        if {"keras_version", "model_config", "layer_names"} & attributes.keys() or "vars" in content.root_names():
            artifact.framework = "keras"
        else:
            artifact.parameter_count = artifact.weight_bytes = UNKNOWN
        if version := attributes.get("keras_version"):
            artifact.producer_version = version.decode(errors="replace")
        if config := attributes.get("model_config"):
            _add_layers(artifact, _parse(config, "model_config"))
        artifact.tensors = _tensors(content)
    except NotListedError:
        artifact.tensor_count = UNKNOWN


def _tensors(content: Hdf5, member: str = "") -> list[Tensor]:
    tensors = []
    for name, dtype, shape, item_size, offset in content.datasets():
        size = prod(shape) * (item_size or 0)
        tensor = Tensor(name, dtype, shape, storage=f"{member}@{offset}" if offset else None)
        tensor.size_bytes = size if item_size and 0 <= size < 2**63 else None
        tensors.append(tensor)
    return tensors


def _parse(text: bytes, what: str) -> dict[str, Any]:
    """By the standard library, since Keras writes NaN and Infinity."""
    try:
        document = json.loads(text)
    except ValueError:
        document = None
    if not isinstance(document, dict):
        raise DamagedError(f"its {what} is corrupt: it is not a JSON object")
    return document


def _add_layers(artifact: Artifact, model: dict[str, Any]) -> None:
    config = model.get("config")
    name = config.get("name") if isinstance(config, dict) else None
    if isinstance(kind := model.get("class_name"), str):
        add_property(artifact, "model_class", kind)
    add_graph(artifact, Graph(str(name or "model"), kind="model", operators={None: Counter(_layer_classes(model))}))


def _layer_classes(model: dict[str, Any]) -> Iterator[str]:
    """Of a model and those nested in it, and of what a wrapper such as Bidirectional holds."""
    config = model.get("config") or {}
    # Before Keras 2.2.3, a Sequential's config was the list itself.
    layers = config if isinstance(config, list) else []
    if isinstance(config, dict):
        nested = config.get("layers")  # a custom layer may have an argument of that name
        layers = [*(nested if isinstance(nested, list) else []), config.get("layer")]
    for layer in layers:
        if isinstance(layer, dict) and "class_name" in layer:
            yield str(layer["class_name"])
            yield from _layer_classes(layer)
