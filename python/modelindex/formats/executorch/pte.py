"""Programs, bundled programs and data files, as rows."""

from math import prod

from modelindex._native import Source
from modelindex.errors import RefusedError
from modelindex.formats.analysis.calls import between_delegates, tally
from modelindex.formats.analysis.facts import analyze_graph, analyze_weights
from modelindex.formats.analysis.weights import large
from modelindex.formats.executorch import data, program
from modelindex.formats.executorch.container import Extent, Layout, identifier
from modelindex.formats.executorch.graph import graph_of
from modelindex.formats.executorch.kernels import note_kernels
from modelindex.formats.executorch.program import Method, Program, StoredTensor, is_dynamic
from modelindex.formats.graph import Node, add_graph
from modelindex.formats.wire.flatbuffer import root_table
from modelindex.schema import Artifact, Section, Tensor
from modelindex.storage.folder import ModelFile

_MAX_CONSTANT_TEXT = 200


def decode_program(file: ModelFile, artifact: Artifact) -> None:
    artifact.format_version = identifier(file.source)
    _describe_program(file.source, file, artifact)


def decode_bundle(file: ModelFile, artifact: Artifact) -> None:
    artifact.format_version = identifier(file.source)
    if not _is_current(file.source, program.BUNDLE_IDENTIFIER, artifact):
        return
    bundle = root_table(file.source)
    inner = program.bundled_program(bundle)
    artifact.note("program_version", identifier(inner))
    for suite in bundle.tables(1):
        cases = suite.tables(1)
        artifact.note("test_cases", f"{suite.string(0)}={len(cases)}")
        for case in cases:  # so that a cut in their data is found
            for _, tensor in [*case.unions(0, only=1), *case.unions(1, only=1)]:
                tensor.length(2)
    _describe_program(inner, file, artifact)
    artifact.sections.append(Section("bundled-inputs", file.source.size - inner.size))
    for row in artifact.tensors:  # their offsets were within the program
        row.storage = row.storage and f"@{bundle.extent(2)[0] + int(row.storage[1:])}"


def decode_data(file: ModelFile, artifact: Artifact) -> None:
    artifact.format_version = identifier(file.source)
    if not _is_current(file.source, data.IDENTIFIER, artifact):
        return
    found = data.DataFile(file.source)
    entries = sorted(found.entries.items())
    artifact.tensors = [_tensor(key, layout, extent) for key, (layout, extent) in entries if layout]
    artifact.note("layout", "tensor_table" if found.old_layout else "named_data")
    artifact.note("key_count", len(entries))
    if found.old_layout:
        artifact.note("outdated", "it has the table layout of ExecuTorch 0.6, which no later release reads")
    if len(artifact.tensors) < len(entries):
        artifact.parameter_count = -1
        artifact.weight_bytes = sum(extent.size for extent in {entry.data for _, entry in entries})


def _is_current(source: Source, current: str, artifact: Artifact) -> bool:
    """A file with an older identifier is intact, for all that anyone can tell, and no release reads it."""
    found = identifier(source)
    if found[:2] == current[:2] and found > current:
        raise RefusedError(
            f"its identifier is {found}, and this release of modelindex reads {current}", kind="unsupported"
        )
    if older := found[:2] == current[:2] and found < current:
        artifact.note("outdated", f"its identifier is {found}, and every ExecuTorch release reads only {current}")
        artifact.tensor_count = -1
    return not older


def _describe_program(source: Source, file: ModelFile, artifact: Artifact) -> None:
    if not _is_current(source, program.IDENTIFIER, artifact):
        return
    found = Program(source)
    is_training = any(method.name.startswith("__et_training") for method in found.methods)
    for method in found.methods:
        _describe_method(found, method, artifact, is_training)
    note_kernels(artifact, artifact.operators)
    artifact.note("segment_count", len(found.segments))
    artifact.note("constant_segment", found.has_constant_segment)
    if not found.has_constant_segment:
        artifact.note("outdated", "it has no constant segment, which the runtime needs from ExecuTorch 1.3")
    if external := _describe_weights(found, found.stored_tensors(), artifact):
        _describe_external(external, file, artifact)
    _describe_bytes(found, artifact)


def _describe_method(found: Program, method: Method, artifact: Artifact, is_training: bool) -> None:
    name, results = method.name, method.constant_results
    graph = graph_of(found, method, "method" if results is None else "constant")
    add_graph(artifact, graph)
    if results is None:
        planned = artifact.graphs[-1].planned_bytes = method.planned_bytes
        artifact.note("planned_bytes", f"{name}={planned}")
        analyze_graph(artifact, graph, is_final=True, is_training=is_training)
        if between := between_delegates(method.instructions, [step.backend for step in method.instructions]):
            artifact.waste += tally("fragmented", graph, (Node(step.kernel, [], []) for step in between if step.kernel))
    elif results and None not in results:
        artifact.note("constant_method", f"{name}={', '.join(map(str, results))[:_MAX_CONSTANT_TEXT]}")
    if any(tensor and is_dynamic(tensor) for tensor in method.inputs):
        artifact.note("dynamic_shapes", name)


def _describe_bytes(found: Program, artifact: Artifact) -> None:
    blobs = {backend.data: backend.blob for backend in found.backends if backend.blob}
    graph_size = found.flatbuffer_size - found.inline_bytes + sum(blob.graph_size for blob in blobs.values())
    artifact.sections += [Section("graph", max(graph_size, 0)), Section("weights", artifact.weight_bytes or 0)]
    named = {*found.named_data, *(tensor.name for tensor in artifact.tensors if not tensor.storage)}
    sizes = {tensor.storage_bytes for tensor in large(it for it in artifact.tensors if it.name not in named)}

    def content(tensor: Tensor) -> Source | None:
        """Named data is stored under its hash, and so only once."""
        if not tensor.storage or tensor.storage_bytes not in sizes:
            return None
        return found.source.slice(int(tensor.storage[1:]), tensor.storage_bytes)

    def read() -> set[str | None]:
        idle = {tensor.key for tensor in found.stored_tensors()} - named
        for method, stored in found.stored.items():
            idle -= {stored[index].key for index in stored.keys() & method.passed}
        return {tensor.name or tensor.storage for tensor in artifact.tensors} - idle

    if sizes:
        analyze_weights(artifact, read, content)


def _describe_weights(found: Program, stored: list[StoredTensor], artifact: Artifact) -> dict[str, Layout | None]:
    """Count what this file stores, inside delegates too, and give the keys that it leaves to other files."""
    external: dict[str, Layout | None] = {name or "": layout for name, layout, extent in stored if extent is None}
    artifact.tensors = [_tensor(name, layout, extent) for name, layout, extent in stored if extent is not None]
    parameters = {extent: prod(layout.shape) for _, layout, extent in stored if extent is not None}
    weights = {*parameters, *found.named_data.values()}
    delegated: dict[str | Extent, Tensor] = {}
    for backend in found.backends:
        if backend.blob is None:
            weights.add(backend.data)
            continue
        for constant in backend.blob.constants:
            if extent := found.place_of(constant):
                weights.add(extent)
            else:
                external[str(constant)] = None
        for constant, layout, size in backend.blob.weights:
            key, extent = constant if isinstance(constant, str) else None, found.place_of(constant)
            row = delegated[constant] = _tensor(key, layout, extent) if extent else Tensor(key, *layout)
            row.size_bytes = extent.size if extent else size
            if extent:
                parameters[extent] = prod(layout.shape)
    artifact.tensors += delegated.values()
    for feature in sorted({name for backend in found.backends if backend.blob for name in backend.blob.features}):
        artifact.note("xnnpack_feature", feature)
    opaque = dict.fromkeys(backend.name for backend in found.backends if backend.blob is None)
    for name in opaque:
        artifact.note("opaque_backend", name)
    artifact.weight_bytes = sum(extent.size for extent in weights)
    artifact.parameter_count = -1 if opaque or external else min(sum(parameters.values()), (1 << 63) - 1)
    return external


def _describe_external(keys: dict[str, Layout | None], file: ModelFile, artifact: Artifact) -> None:
    artifact.note("external_key_count", len(keys))
    coverage = data.find_data(keys, file.folder, file.name) if file.folder else data.Coverage(keys)
    for name, found in coverage.files.items():
        artifact.note("data_file", name)
        if found.old_layout:
            artifact.note("outdated_data_file", name)
        if file.folder:
            file.folder.claim(name)
    for key in coverage.missing:
        held = any(key in found.entries for found in coverage.files.values())
        artifact.note("missing_key", key)
        if held:
            artifact.note("mismatched_key", key)


def _tensor(name: str | None, layout: Layout, extent: Extent) -> Tensor:
    return Tensor(name, *layout, storage=extent.storage, storage_offset=0, storage_bytes=extent.size)
