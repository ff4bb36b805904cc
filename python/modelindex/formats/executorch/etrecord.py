"""An ETRecord, as rows."""

from collections import Counter
from collections.abc import Iterator

from modelindex.errors import DamagedError
from modelindex.formats.analysis.calls import between_delegates, tally
from modelindex.formats.analysis.facts import analyze_graph
from modelindex.formats.executorch.archive import VALUE_ENTRIES, Archive, GraphEntry
from modelindex.formats.executorch.kernels import note_kernels
from modelindex.formats.executorch.link import infer_program
from modelindex.formats.executorch.placement import Placement
from modelindex.formats.graph import Node, add_graph
from modelindex.formats.torch.export_facts import describe_saved, distinct
from modelindex.formats.torch.export_graph import GraphReader, reader_of
from modelindex.schema import Artifact, Delegate, Section
from modelindex.storage.folder import ModelFile

_OUTDATED = {
    "2023": "it is in the form of 2023, which no ExecuTorch release reads",
    "0.x": "it was written before ExecuTorch 1.0: its nodes have no names, which parse_etrecord needs from 1.0",
}


def decode(file: ModelFile, artifact: Artifact) -> None:
    archive = Archive(file.source)
    if not archive.edge:
        raise DamagedError("the record has no edge graph")
    artifact.format_version = archive.document(archive.edge[0]).version
    generation = _generation(archive)
    artifact.note("generation", generation)
    if generation in _OUTDATED:
        artifact.note("outdated", _OUTDATED[generation])
    link = infer_program(archive, file.folder, file.name) if file.folder else None
    lowered_weights: set[str] = set()
    doubtful: set[str] = set()
    for entry in archive.graphs:
        reader = reader_of(archive.document(entry))
        placement = Placement(archive, archive.method_of(entry), link) if entry.kind == "edge" else None
        graph = reader.graph(entry.name, entry.kind, placement)
        add_graph(artifact, graph)
        if placement:
            analyze_graph(artifact, graph)
            if len((archive.delegate_map or {}).get(archive.method_of(entry), ())) > 1:
                artifact.waste += tally("fragmented", graph, _breaks(reader))
            doubtful |= placement.doubtful
            lowered_weights.update(*(module.graph_module.signature.stored.values() for module in reader.lowered))
        _describe_parts(archive, entry, artifact, all_required=generation not in _OUTDATED)
    artifact.tensors = distinct(artifact.tensors)
    if lowered_weights.difference(tensor.name for tensor in artifact.tensors):
        artifact.parameter_count = artifact.weight_bytes = -1
    _describe_methods(archive, artifact)
    _describe_values(archive, artifact)
    _describe_sections(archive, artifact)
    for operator in sorted(doubtful):
        artifact.note("maybe_outside", operator)
    if link:
        artifact.note("inferred_program", link.name)
        artifact.note("inferred_from", ", ".join(link.evidence))


def _breaks(reader: GraphReader) -> Iterator[Node]:
    for node, _ in between_delegates(reader.placed, [delegate for _, delegate in reader.placed]):
        if not node.operator.endswith("getitem"):
            yield Node(node.operator, [], [], module=node.module, stack_trace=node.stack_trace)


def _describe_sections(archive: Archive, artifact: Artifact) -> None:
    """Each graph is stored with the module's weights."""
    sizes = {member.name: member.compressed_bytes for member in artifact.members}
    for entry in archive.graphs:
        weights = sum(sizes.get(f"{entry.member}_{part}", 0) for part in ("state_dict", "constants"))
        artifact.sections.append(Section("graph", sizes.get(entry.member, 0)))
        artifact.sections.append(Section("weights" if entry == archive.edge[0] else "duplicate-weights", weights))


def _generation(archive: Archive) -> str:
    """The identifier has never changed, and the schema version does not mark the breaks."""
    documents = [archive.document(graph) for graph in archive.edge]
    if isinstance(documents[0].schema_version, int):
        return "2023"
    if any(node.name is None for document in documents for node in document.graph.nodes[:1]):
        return "0.x"
    return "1.2" if "/" in archive.edge[0].member else "1.0"


def _describe_parts(archive: Archive, graph: GraphEntry, artifact: Artifact, *, all_required: bool) -> None:
    for part in ("state_dict", "constants", "example_inputs"):
        member = f"{graph.member}_{part}"
        if member in archive.zip:
            tensors = describe_saved(artifact, member, archive.zip.open(member))
            if graph.kind == "edge" and part != "example_inputs":
                artifact.tensors += tensors
        elif all_required or part == "state_dict":
            raise DamagedError(f"the entry {member} is missing")


def _describe_methods(archive: Archive, artifact: Artifact) -> None:
    graphs = {archive.method_of(graph): graph.name for graph in archive.edge}
    for method in archive.handle_map or ():
        artifact.note("method", method)
    for method, calls in (archive.delegate_map or {}).items():
        backends = Counter(call["name"] for call in calls.values())
        artifact.delegates += [Delegate(graphs.get(method, method), *item) for item in backends.items()]
    note_kernels(artifact, (operator for operator in artifact.operators if operator.graph in graphs.values()))


def _describe_values(archive: Archive, artifact: Artifact) -> None:
    pickled = []
    for member in VALUE_ENTRIES:
        if source := archive.optional(member):
            describe_saved(artifact, member, source)
            is_zip = source.read(0, min(source.size, 2)) == b"PK"
            artifact.note(member, "torch_save" if is_zip else "pickle")
            pickled += [] if is_zip else [member]
    if pickled:
        artifact.note(
            "outdated", f"it holds {' and '.join(pickled)} as a bare pickle, which parse_etrecord now refuses"
        )
