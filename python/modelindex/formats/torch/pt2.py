"""torch.export's .pt2, in its three layouts: flat, an archive with pickled weights, and one with raw weights."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from modelindex._native import Source, Zip, item_size, tensor_fingerprint
from modelindex.errors import DamagedError, FormatError
from modelindex.formats import scan as scanner
from modelindex.formats.analysis.facts import analyze_graph, analyze_weights
from modelindex.formats.graph import add_graph
from modelindex.formats.torch.export_facts import describe_saved, distinct
from modelindex.formats.torch.export_graph import reader_of
from modelindex.formats.torch.export_schema import Document, TensorMeta, dtype_name, read_json
from modelindex.paths import INSIDE
from modelindex.schema import Artifact, Tensor
from modelindex.storage import Target, open_model
from modelindex.storage.folder import ModelFile
from modelindex.stubs import Array

if TYPE_CHECKING:
    from modelindex.formats.torch.export_program import ExportedProgram

_FLAT_GRAPH = "serialized_exported_program.json"
_DEFAULT_MODEL = "model"
_CURRENT_MAJOR_VERSION = 8


class _Payload(Struct, gc=False):
    path_name: str
    use_pickle: bool = False
    tensor_meta: TensorMeta | None = None


class _Config(Struct, gc=False):
    config: dict[str, _Payload]


@dataclass
class _Model:
    """The members that hold one model. Weights and constants are each a torch.save zip, or a config of raw files."""

    name: str
    graph: str
    weights: str
    constants: str | None
    example_inputs: str | None


class _Archive:
    def __init__(self, source: Source) -> None:
        self.zip = Zip(source)
        self.names = self.zip.names()
        self.flat = _FLAT_GRAPH in self.zip
        roots = (name.removesuffix("archive_format") for name in self.names if name.endswith("/archive_format"))
        root = "" if self.flat else min(roots, key=len, default=None)
        if root is None:
            raise FormatError(f"not a .pt2 file: the zip has neither archive_format nor {_FLAT_GRAPH}")
        self.root = root

    def under(self, folder: str) -> list[str]:
        prefix = self.root + folder
        return [name[len(prefix) :] for name in self.names if name.startswith(prefix) and not name.endswith("/")]

    def models(self) -> list[_Model]:
        if self.flat:
            weights, constants, inputs = map(self._flat_member, ("state_dict", "constants", "example_inputs"))
            return [_Model(_DEFAULT_MODEL, _FLAT_GRAPH, weights or "serialized_state_dict.pt", constants, inputs)]
        names = [name.removesuffix(".json") for name in self.under("models/") if name.endswith(".json")]
        return [
            _Model(
                name,
                f"models/{name}.json",
                self._weights_member(name, "weights"),
                self._weights_member(name, "constants"),
                f"data/sample_inputs/{name}.pt",
            )
            for name in names
        ]

    def open(self, member: str) -> Source:
        return self.zip.open(self.root + member)

    def document(self, model: _Model) -> Document:
        return read_json(self.open(model.graph), Document, model.graph)

    def payloads(self, config: str) -> Iterator[tuple[str, str, _Payload]]:
        """Each entry of a config: its name, its member and its description."""
        folder = "/".join(config.split("/")[:2])
        for name, payload in read_json(self.open(config), _Config, config).config.items():
            yield name, f"{folder}/{payload.path_name}", payload

    def _flat_member(self, part: str) -> str | None:
        # Before torch 2.3 these zips were named .json.
        return next((name for suffix in ("pt", "json") if (name := f"serialized_{part}.{suffix}") in self.zip), None)

    def _weights_member(self, model: str, part: str) -> str:
        pickled = f"data/{part}/{model}.pt"
        return pickled if self.root + pickled in self.zip else f"data/{part}/{model}_{part}_config.json"


def decode(file: ModelFile, artifact: Artifact) -> None:
    archive = _Archive(file.source)
    models = archive.models()
    _note_contents(archive, models, artifact)
    graphs = []
    for model in models:
        document = archive.document(model)
        if artifact.format_version is None or model.name == _DEFAULT_MODEL:
            artifact.format_version, artifact.producer_version = document.version, document.torch_version
        graphs.append(graph := reader_of(document).graph(model.name, "model"))
        add_graph(artifact, graph)
        analyze_graph(
            artifact, graph, is_training=any(it.loss_output for it in document.graph_module.signature.output_specs)
        )
        for name, opset in document.opset_version.items():
            artifact.note("opset_version", f"{name}={opset}")
        for member in filter(None, (model.weights, model.constants)):
            artifact.tensors += _tensors(archive, member, artifact)
        if model.example_inputs:
            describe_saved(artifact, model.example_inputs, archive.open(model.example_inputs))
    artifact.tensors = distinct(artifact.tensors)
    repeats = Counter(fingerprint for fingerprint, _ in {(it.fingerprint, it.storage) for it in artifact.tensors})
    analyze_weights(artifact, graphs, lambda it: _content(archive, it) if repeats[it.fingerprint] > 1 else None)
    if not models:
        artifact.tensor_count = -1
    elif int((version := str(artifact.format_version)).partition(".")[0]) < _CURRENT_MAJOR_VERSION:
        artifact.note("outdated", f"its schema is {version}, and today's torch.export.load reads only schema 8")


def read_pt2(target: Target) -> "dict[str, ExportedProgram]":
    """The programs of a .pt2 file of any layout, by name. `torch.export.save` names its one program `model`."""
    from modelindex.formats.torch.export_program import build_program, load_weights

    archive = _Archive(open_model(target).source)

    def weights(member: str | None) -> dict[str, Any]:
        if member is None or not _is_config(member):
            return load_weights(archive.open(member) if member else None)
        return {
            name: _raw_array(name, path, payload.tensor_meta, archive.open(path))
            if payload.tensor_meta and not payload.use_pickle
            else scanner.load(archive.open(path))
            for name, path, payload in archive.payloads(member)
        }

    return {
        model.name: build_program(
            reader_of(document).graph(model.name, "model"),
            document,
            state_dict=weights(model.weights),
            constants=weights(model.constants),
            example_inputs=archive.open(model.example_inputs) if model.example_inputs else None,
        )
        for model in archive.models()
        for document in [archive.document(model)]
    }


def _content(archive: _Archive, tensor: Tensor) -> Source:
    member, _, inner = str(tensor.storage).partition(INSIDE)
    if not inner:
        return archive.open(member)
    saved = Zip(archive.open(member))
    return saved.open(f"{saved.names()[0].partition('/')[0]}/{inner}")


def _note_contents(archive: _Archive, models: list[_Model], artifact: Artifact) -> None:
    if archive.flat:
        artifact.note("layout", "flat")
    elif models:
        artifact.note("layout", "raw_weights" if _is_config(models[0].weights) else "pickled_weights")
    if models:
        artifact.note("default_model", any(model.name == _DEFAULT_MODEL for model in models))
    for name in archive.under("extra_files/" if archive.flat else "extra/"):
        artifact.note("extra_file", name)
    for name in archive.under("data/executorch/"):
        artifact.note("executorch_program", name)
    for name in dict.fromkeys(name.partition("/")[0] for name in archive.under("data/aotinductor/")):
        artifact.note("aotinductor_model", name)


def _is_config(member: str) -> bool:
    return member.endswith("_config.json")


def _tensors(archive: _Archive, member: str, artifact: Artifact) -> list[Tensor]:
    if not _is_config(member):
        return describe_saved(artifact, member, archive.open(member))
    tensors = []
    for name, path, payload in archive.payloads(member):
        meta = payload.tensor_meta
        if meta and not payload.use_pickle:
            tensors.append(_raw_tensor(archive, name, path, meta))
            continue
        # A tensor subclass, as torchao makes, stands for one weight and stores several tensors.
        parts = describe_saved(artifact, path, archive.open(path))
        if meta:
            size = sum({part.storage: part.storage_bytes or 0 for part in parts}.values())
            dtype, device = dtype_name(meta.dtype), str(meta.device)
            row = Tensor(name, dtype, meta.shape, size_bytes=size, storage=path, device=device)
            if parts and all(part.fingerprint for part in parts):
                row.fingerprint = sum(part.fingerprint or 0 for part in parts) % 2**64
            tensors.append(row)
    return tensors


def _raw_tensor(archive: _Archive, name: str, member: str, meta: TensorMeta) -> Tensor:
    """From the zip's directory alone: opening a deflated member would inflate it."""
    if archive.root + member not in archive.zip:
        raise DamagedError(f"{member}, which holds the tensor {name}, is missing")
    size, crc = archive.zip.size(archive.root + member), archive.zip.crc32(archive.root + member)
    array = _raw_array(name, member, meta, None)
    dtype, shape, strides = array.dtype, list(array.shape), list(array.strides)
    tensor = Tensor(name, dtype, shape, storage=member, storage_offset=array.offset, device=array.device)
    tensor.storage_bytes = size
    if not size:  # a fake or meta tensor is saved with no bytes
        tensor.size_bytes = 0
    elif dtype and 0 not in shape:
        last = array.offset + sum((count - 1) * stride for count, stride in zip(shape, strides, strict=True))
        if (needed := (last + 1) * (item_size(dtype) or 0)) > size:
            raise DamagedError(f"the tensor {name} needs {needed:,} bytes, and {member} has {size:,}")
    if dtype:
        tensor.fingerprint = tensor_fingerprint(dtype, shape, strides, array.offset, size, crc)
    return tensor


def _raw_array(name: str, member: str, meta: TensorMeta, data: Source | None) -> Array:
    offset = meta.storage_offset if isinstance(meta.storage_offset, int) else meta.storage_offset.number
    shape, strides = tuple(meta.shape), tuple(stride.number for stride in meta.strides)
    if len(shape) != len(strides) or not all(0 <= number < 1 << 63 for number in (offset, *shape, *strides)):
        raise DamagedError(f"the tensor {name} has an impossible shape, stride or offset")
    return Array("tensor", dtype_name(meta.dtype), shape, strides, offset, member, str(meta.device), data=data)
