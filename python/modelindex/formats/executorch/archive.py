"""The entries of an ETRecord, in every generation."""

from functools import cached_property
from typing import Any, Literal, NamedTuple, TypedDict, TypeVar

from modelindex._native import Source, Zip
from modelindex.errors import DamagedError, FormatError
from modelindex.formats.torch.export_schema import Document, read_json

T = TypeVar("T")
IDENTIFIER = "ETRECORD_V0"
VALUE_ENTRIES = ("reference_outputs", "representative_inputs")
_EDGE = "edge_dialect_exported_program"
_MAPS = ("debug_handle_map", "delegate_map", "instruction_id_to_num_outs_map", "export_graph_id")
_PARTS = ("state_dict", "constants", "example_inputs")


class DelegateCall(TypedDict):
    name: str
    delegate_map: Any
    """The backend's own identifiers, each with the debug handles that it stands for."""


HandleMap = dict[str, dict[str, int | list[int | None] | None]]
DelegateMap = dict[str, dict[str, DelegateCall]]


class GraphEntry(NamedTuple):
    name: str
    kind: Literal["edge", "exported", "recorded"]
    member: str


class Archive:
    def __init__(self, source: Source) -> None:
        try:
            self.zip = Zip(source)
        except DamagedError:
            if IDENTIFIER.encode() in source.read(0, min(source.size, 64)):
                raise
            raise FormatError("not an ETRecord: it is no zip") from None
        if IDENTIFIER not in self.zip:
            raise FormatError(f"not an ETRecord: the zip has no {IDENTIFIER} entry")
        self._documents: dict[str, Document] = {}
        self.graphs = [_graph_entry(name) for name in dict.fromkeys(self.zip.names()) if self._is_graph(name)]
        self.edge = [graph for graph in self.graphs if graph.kind == "edge"]

    def document(self, graph: GraphEntry) -> Document:
        if graph.member not in self._documents:
            self._documents[graph.member] = read_json(self.zip.open(graph.member), Document, graph.member)
        return self._documents[graph.member]

    def optional(self, member: str) -> Source | None:
        return self.zip.open(member) if member in self.zip else None

    def json(self, member: str, kind: type[T]) -> T | None:
        return read_json(self.zip.open(member), kind, member) if member in self.zip else None

    @cached_property
    def handle_map(self) -> HandleMap | None:
        return self.json("debug_handle_map", HandleMap)

    @cached_property
    def delegate_map(self) -> DelegateMap | None:
        return self.json("delegate_map", DelegateMap)

    def method_of(self, graph: GraphEntry) -> str:
        """A program's only method is stored as `forward`, whatever its name. The maps have the real one."""
        methods = list(self.handle_map or ())
        return methods[0] if len(methods) == len(self.edge) == 1 else graph.name

    def _is_graph(self, name: str) -> bool:
        if name in (IDENTIFIER, *_MAPS, *VALUE_ENTRIES) or name.endswith("/") or name.startswith("__MACOSX/"):
            return False
        # A method may itself be named like a part: `get_constants` is a graph if it has a state dict.
        return f"{name}_state_dict" in self.zip or not name.endswith(_PARTS)


def handles(mapped: int | list[int | None] | None) -> list[int]:
    return [handle for handle in (mapped if isinstance(mapped, list) else [mapped]) if handle is not None]


def _graph_entry(member: str) -> GraphEntry:
    if member == _EDGE or member.startswith(f"{_EDGE}/"):
        return GraphEntry(member.partition("/")[2] or "forward", "edge", member)
    return GraphEntry(member, "exported" if member == "exported_program" else "recorded", member)
