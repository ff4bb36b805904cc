"""Which .pte an ETRecord describes. They share no id, so the answer is inferred, and says from what."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

from modelindex._native import Source, Zip
from modelindex.errors import ModelIndexError
from modelindex.formats.executorch.archive import Archive, GraphEntry
from modelindex.formats.executorch.companions import likeness, nearest, stem
from modelindex.formats.executorch.container import Extent, identifier
from modelindex.formats.executorch.program import BUNDLE_IDENTIFIER, Method, Program, bundled_program, tensor_layout
from modelindex.formats.torch.export_graph import reader_of
from modelindex.formats.wire.flatbuffer import root_table
from modelindex.storage.folder import Folder

T = TypeVar("T")
_SUFFIXES = (".pte", ".bpte")
_SAMPLED_AT_EACH_END = 8
_SAMPLED_BYTES = 64


@dataclass(frozen=True)
class InferredProgram:
    """The program beside a record that the evidence points to."""

    name: str
    evidence: tuple[str, ...]
    """`instructions` always: the methods, delegate calls and inputs agree. Then any of `weights`, `name`, `alone`."""
    program: Program = field(repr=False, compare=False)

    def kernels(self, method: str) -> dict[int, str]:
        """A method's kernel calls, by their indexes."""
        steps = next((found.instructions for found in self.program.methods if found.name == method), [])
        return {index: step.kernel for index, step in enumerate(steps) if step.kernel}


def infer_program(archive: Archive, folder: Folder, record_name: str) -> InferredProgram | None:
    if not archive.handle_map:
        return None
    own = stem(record_name).removesuffix("_etrecord").removesuffix(".etrecord")
    namesakes = [own + suffix for suffix in _SUFFIXES]
    ranked: dict[str, tuple[tuple[int, int], Program]] = {}
    samples: set[tuple[int, bytes]] | None = None
    tried = 0
    for name, source in _candidates(folder, namesakes):
        tried += 1
        with suppress(ModelIndexError):  # a damaged program is no partner, and no fault of the record
            program = Program(
                bundled_program(root_table(source)) if identifier(source) == BUNDLE_IDENTIFIER else source
            )
            if _fits(archive, program):
                samples = _record_samples(archive) if samples is None else samples
                shared = len(samples & _program_samples(program))
                ranked[name] = (shared, likeness(f"{own}.pte", name)), program
                if name in namesakes and (shared or not samples):
                    break
    order = sorted(ranked, key=lambda name: ranked[name][0], reverse=True)
    if not order or (len(order) > 1 and ranked[order[0]][0] == ranked[order[1]][0]):
        return None
    name = order[0]
    (shared, _), program = ranked[name]
    signs = {"weights": shared, "name": name in namesakes, "alone": tried == 1 and name not in namesakes}
    evidence = tuple(sign for sign, seen in signs.items() if seen)
    return InferredProgram(name, ("instructions", *evidence), program) if evidence else None


def _candidates(folder: Folder, namesakes: list[str]) -> Iterator[tuple[str, Source]]:
    """The folder is listed only if the namesakes settle nothing."""

    def names() -> Iterator[str]:
        yield from namesakes
        listed = sorted(name for suffix in _SUFFIXES for name in folder.names(suffix))
        yield from (name for name in nearest(listed, namesakes[0]) if name not in namesakes)

    for name in names():
        with suppress(ModelIndexError):
            if source := folder.open(name):
                yield name, source


def _fits(archive: Archive, program: Program) -> bool:
    """What holds for every true pair, and for many false ones."""
    handle_map, delegate_map = archive.handle_map or {}, archive.delegate_map or {}
    methods = {method.name: method for method in program.methods if method.instructions or method.name in handle_map}
    if methods.keys() != handle_map.keys():
        return False
    for name, method in methods.items():
        calls = {str(index): call.backend.name for index, call in enumerate(method.instructions) if call.backend}
        if calls != {index: call["name"] for index, call in delegate_map.get(name, {}).items()}:
            return False
        if not handle_map[name].keys() <= set(map(str, range(len(method.instructions)))):
            return False
    edge = [(graph, methods.get(archive.method_of(graph))) for graph in archive.edge]
    return all(method is None or _same_inputs(archive, graph, method) for graph, method in edge)


def _same_inputs(archive: Archive, graph: GraphEntry, method: Method) -> bool:
    """By shape alone: a pass that runs after recording may quantize the inputs."""
    wanted = [value.sizes for value in reader_of(archive.document(graph)).inputs if value.sizes is not None]
    found = [tensor_layout(tensor).shape for tensor in method.inputs if tensor]
    return len(wanted) == len(found) and all(
        len(shape) == len(other) and all(size in (-1, bound) for size, bound in zip(shape, other, strict=True))
        for shape, other in zip(wanted, found, strict=True)
    )


def _record_samples(archive: Archive) -> set[tuple[int, bytes]]:
    storages: list[Source] = []
    for graph in _ends(archive.edge):
        saved = Zip(archive.zip.open(f"{graph.member}_state_dict"))
        keys = [name for name in saved.names() if name.rpartition("/")[0].endswith("/data")]
        storages += map(saved.open, _ends(sorted(keys, key=lambda name: (len(name), name))))
    return _samples(storages)


def _program_samples(program: Program) -> set[tuple[int, bytes]]:
    constants = [tensor.data for tensor in program.stored_tensors() if tensor.data]
    delegated = [
        program.place_of(constant)
        for backend in _ends(program.backends)
        for constant in (backend.blob.constants if backend.blob else ())
    ]
    extents: list[Extent | None] = [*_ends(constants), *_ends(delegated)]
    return _samples([program.source.slice(*extent) for extent in extents if extent and extent.size])


def _samples(weights: list[Source]) -> set[tuple[int, bytes]]:
    """Each weight's size and first bytes. Runs of zeros or ones, which any two models share, are left out."""
    heads = {(weight.size, weight.read(0, min(weight.size, _SAMPLED_BYTES))) for weight in weights}
    return {(size, head) for size, head in heads if len(set(head)) > 4}


def _ends(items: Sequence[T]) -> list[T]:
    return [*items[:_SAMPLED_AT_EACH_END], *items[_SAMPLED_AT_EACH_END:][-_SAMPLED_AT_EACH_END:]]
