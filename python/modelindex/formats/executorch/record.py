"""`read_etrecord`: all that an ETRecord holds, as typed values."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from modelindex.errors import UsageError
from modelindex.formats.executorch.archive import Archive, DelegateMap, GraphEntry, HandleMap, handles
from modelindex.formats.executorch.link import InferredProgram, infer_program
from modelindex.formats.executorch.placement import Placement, family
from modelindex.formats.torch.export_program import (
    ExportedProgram,
    Frame,
    Node,
    build_program,
    load_values,
    load_weights,
)
from modelindex.formats.torch.export_schema import CALL_DELEGATE
from modelindex.storage import Target, open_model

if TYPE_CHECKING:
    from numpy.typing import NDArray


@dataclass
class Instruction:
    """A step of the runtime, as a profile or an error message numbers it, with the nodes that it came from."""

    method: str
    index: int
    delegate: str | None
    kernel: str | None
    """Known only from the inferred program."""
    debug_handles: list[int]
    nodes: list[Node]

    @property
    def operators(self) -> list[str]:
        return [node.operator for node in self.nodes]

    @property
    def sources(self) -> list[Frame]:
        """The lines of the model's source, each once."""
        return list(dict.fromkeys(frame for node in self.nodes if (frame := node.source)))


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
        by_handle: dict[int | None, list[Node]] = defaultdict(list)
        for node in self.edge_programs[method].graph.walk() if method in self.edge_programs else ():
            if node.operator != CALL_DELEGATE:
                by_handle[node.debug_handle].append(node)
        calls = (self.delegate_map or {}).get(method, {})
        kernels = self.inferred_program.kernels(method) if self.inferred_program else {}
        found = []
        for index, mapped in (self.debug_handle_map or {})[method].items():
            if index.isdecimal():
                kernel, distinct = kernels.get(index), list(dict.fromkeys(handles(mapped)))
                nodes = [node for handle in distinct for node in by_handle[handle]]
                delegate = calls[index]["name"] if index in calls else None
                found.append(
                    Instruction(method, int(index), delegate, kernel, distinct, _run_by(delegate, kernel, nodes))
                )
        return sorted(found, key=lambda instruction: instruction.index)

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
        return build_program(
            graph.name,
            archive.document(graph),
            state_dict=load_weights(archive.zip.open(f"{graph.member}_state_dict")),
            constants=load_weights(archive.optional(f"{graph.member}_constants")),
            example_inputs=archive.optional(f"{graph.member}_example_inputs"),
            placement=Placement(archive, graph, link),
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
    )


def _run_by(delegate: str | None, kernel: str | None, nodes: list[Node]) -> list[Node]:
    """The pieces of a decomposed operator share a handle. Keep those that this instruction runs, if that is known."""
    if kernel:
        return [node for node in nodes if family(node.operator) == family(kernel)] or nodes
    return [node for node in nodes if node.delegate == delegate] if delegate else nodes
