"""`read_etrecord`: all that an ETRecord holds, as typed values."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from modelindex.errors import UsageError
from modelindex.formats.executorch.archive import Archive, DelegateMap, GraphEntry, HandleMap
from modelindex.formats.executorch.link import InferredProgram, infer_program
from modelindex.formats.executorch.placement import Placement
from modelindex.formats.graph import Instruction
from modelindex.formats.torch.export_graph import reader_of
from modelindex.formats.torch.export_program import ExportedProgram, build_program, load_values, load_weights
from modelindex.storage import Target, open_model

if TYPE_CHECKING:
    from numpy.typing import NDArray


@dataclass
class ETRecord:
    """What `parse_etrecord` returns, under its names. As there, the maps' instruction indexes are strings."""

    edge_programs: dict[str, ExportedProgram]
    """By the methods' real names. Before ExecuTorch 1.2, only `forward` was recorded."""
    exported_program: ExportedProgram | None
    graph_map: dict[str, ExportedProgram]
    export_graph_id: int
    """0 if there is none."""
    debug_handle_map: HandleMap | None = field(repr=False)
    delegate_map: DelegateMap | None = field(repr=False)
    instruction_id_to_num_outs_map: dict[str, dict[str, int | list[int]]] | None = field(repr=False)
    reference_outputs: dict[str, list[list[NDArray[Any]]]] | None = field(repr=False)
    """For each method and test case, the outputs."""
    representative_inputs: list[Any] | None = field(repr=False)
    inferred_program: InferredProgram | None
    _archive: Archive = field(repr=False)

    @property
    def edge_dialect_program(self) -> ExportedProgram | dict[str, ExportedProgram] | None:
        """The only edge program, or all of them if there are several."""
        programs = self.edge_programs
        return programs if len(programs) > 1 else next(iter(programs.values()), None)

    @property
    def methods(self) -> list[str]:
        """The methods that have instructions."""
        return list(self.debug_handle_map or ())

    def instructions(self, method: str | None = None) -> list[Instruction]:
        """The instructions that the record maps, in order: of one method, or of all."""
        if method is None:
            return [instruction for name in self.methods for instruction in self.instructions(name)]
        if method not in self.methods:
            raise UsageError(f"the record has no method {method!r}; it has {', '.join(self.methods) or 'none'}")
        if method in self.edge_programs:
            return list(self.edge_programs[method].graph.body.instructions)
        return Placement(self._archive, method, self.inferred_program).instructions()

    def instruction(self, index: int, method: str | None = None) -> Instruction:
        """One instruction: by default, of the only method or of `forward`."""
        method = method or (self.methods[0] if len(self.methods) == 1 else "forward")
        for instruction in self.instructions(method):
            if instruction.index == index:
                return instruction
        raise UsageError(f"the record does not map instruction {index} of {method}")


def read_etrecord(target: Target) -> ETRecord:
    """Read an ETRecord of any generation. FormatError if it is none, DamagedError if it is broken."""
    file = open_model(target)
    archive = Archive(file.source)
    link = infer_program(archive, file.folder, file.name) if file.folder else None

    def program(graph: GraphEntry) -> ExportedProgram:
        placement = Placement(archive, archive.method_of(graph), link) if graph.kind == "edge" else None
        return build_program(
            reader_of(archive.document(graph)).graph(graph.name, graph.kind, placement),
            archive.document(graph),
            state_dict=load_weights(archive.zip.open(f"{graph.member}_state_dict")),
            constants=load_weights(archive.optional(f"{graph.member}_constants")),
            example_inputs=archive.optional(f"{graph.member}_example_inputs"),
        )

    return ETRecord(
        edge_programs={archive.method_of(graph): program(graph) for graph in archive.edge},
        exported_program=next((program(graph) for graph in archive.graphs if graph.kind == "exported"), None),
        graph_map={graph.name: program(graph) for graph in archive.graphs if graph.kind == "recorded"},
        export_graph_id=archive.json("export_graph_id", int) or 0,
        debug_handle_map=archive.handle_map,
        delegate_map=archive.delegate_map,
        instruction_id_to_num_outs_map=archive.json(
            "instruction_id_to_num_outs_map", dict[str, dict[str, int | list[int]]]
        ),
        reference_outputs=load_values(archive.optional("reference_outputs")),
        representative_inputs=load_values(archive.optional("representative_inputs")),
        inferred_program=link,
        _archive=archive,
    )
