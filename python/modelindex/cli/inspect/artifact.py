"""One model on one screen."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import IO

from modelindex.schema import Artifact, Graph, Port, Tensor
from modelindex.text import columns, more, plural, printable, size, some, styled, width_of

_SHOWN = 8
"""Of each list, unless all is asked for."""


def write_artifact(model: Artifact, stream: IO[str], everything: bool = False) -> None:
    limit = None if everything else _SHOWN
    rows = [["", name, printable(value)] for name, value in _facts(model, limit) if value]
    print(styled(printable(model.path), "bold", stream), file=stream)
    stream.writelines(f"{line}\n" for line in columns(rows, width=width_of(stream)))
    _write_breaks(model, stream, limit)
    if model.tensors:
        shown = model.tensors if everything else sorted(model.tensors, key=lambda t: -(t.size_bytes or 0))[:limit]
        whole = len(shown) == len(model.tensors)
        heading = ["", "tensor" if whole else "largest tensors", "dtype", "shape", "size"]
        table = [heading, *map(_tensor, model.tensors if whole else shown)]
        print(file=stream)
        stream.writelines(f"{line}\n" for line in columns(table, [False] * 4 + [True], width_of(stream)))
        if not whole:
            print(f"  {more(len(model.tensors) - len(shown))} (--all lists them)", file=stream)


def _write_breaks(model: Artifact, stream: IO[str], limit: int | None) -> None:
    breaks = sorted((row for row in model.waste if row.kind == "fragmented"), key=lambda row: -(row.calls or 0))
    if not breaks:
        return
    has_lines = any(row.source for row in breaks)
    table = [["", "between delegate calls", "method", "calls", "source" if has_lines else ""]]
    table += [["", row.name, row.graph or "", f"{row.calls:,}", row.source or ""] for row in breaks[:limit]]
    cells = [list(map(printable, row)) for row in table]
    print(file=stream)
    stream.writelines(f"{line}\n" for line in columns(cells, [False, False, False, True, False], width_of(stream)))
    if hidden := len(breaks) - len(table) + 1:
        print(f"  {more(hidden)} (--all lists them)", file=stream)
    if not has_lines and model.format != "etrecord":
        print("  Inspect its ETRecord for their source lines.", file=stream)


def _facts(model: Artifact, limit: int | None) -> Iterator[tuple[str, str | None]]:
    versions = {
        "version": model.format_version,
        "bytecode": model.bytecode_version,
        "written by": model.producer_version,
    }
    details = [f"{name} {value}" for name, value in versions.items() if value is not None]
    yield "format", ", ".join([model.format or "unknown", *details])
    yield "status", f"{model.status}: {model.error}" if model.error else model.status
    yield "size", None if model.size_bytes is None else size(model.size_bytes)
    total = sum(section.size_bytes for section in model.sections)
    sections = sorted((section for section in model.sections if section.size_bytes), key=lambda it: -it.size_bytes)
    yield "sections", ", ".join(f"{it.kind} {size(it.size_bytes)} ({_share(it.size_bytes, total)})" for it in sections)
    if model.mobile_optimized is not None:
        yield "mobile_optimized", "yes" if model.mobile_optimized else "no tag"
    yield "weights", _weights(model)
    yield "fingerprint", model.weights_fingerprint
    yield "sha256", model.sha256
    yield (
        "graphs",
        some((g.name + (f" ({plural(g.node_count, 'node')})" if g.node_count else "") for g in model.graphs), limit),
    )
    # An ETRecord also holds the graphs from before lowering, which no runtime runs.
    earlier = {graph.name for graph in model.graphs if graph.kind in ("exported", "recorded")}
    run = [graph for graph in model.graphs if graph.name not in earlier]
    yield "MACs", some(_by_graph(run, lambda graph: _macs(graph, bool(model.delegates))), limit)
    yield "planned memory", some(_by_graph(run, _planned), limit)
    ports = [port for port in model.ports if port.graph not in earlier]
    several = len({port.graph for port in ports}) > 1
    for direction in ("input", "output"):
        yield (
            f"{direction}s",
            some((_port(port, several) for port in ports if port.direction == direction), limit),
        )
    yield "delegates", some((f"{d.backend} ({plural(d.calls, 'call')} in {d.graph})" for d in model.delegates), limit)
    operators: dict[str | None, Counter[str]] = defaultdict(Counter)
    for operator in model.operators:
        if operator.graph not in earlier:
            operators[operator.delegate][operator.name] += operator.count
        elif limit is None:
            operators[operator.graph][operator.name] += operator.count
    for place, counts in operators.items():
        listed = (name if count == 1 else f"{name} x{count}" for name, count in counts.most_common())
        yield f"in {printable(place)}" if place else "operators", some(listed, limit)
    yield "imports", some(sorted({row.name for row in model.imports}, key=_unusual_first), limit)
    notes = defaultdict(list)
    for note in model.metadata:
        if note.key != "planned_bytes":
            notes[note.key].append(note.value)
    for key in list(notes)[: limit and 2 * limit]:
        yield printable(key), some(notes[key], limit)


def _by_graph(graphs: list[Graph], cost: Callable[[Graph], str | None]) -> Iterator[str]:
    return (f"{graph.name}: {text}" if graphs[1:] else text for graph in graphs if (text := cost(graph)))


def _macs(graph: Graph, has_delegates: bool) -> str | None:
    if graph.macs is None:
        return None
    if not (has_delegates and graph.macs) or graph.delegated_macs is None:
        return f"{graph.macs:,}"
    return f"{graph.macs:,} ({_share(graph.delegated_macs, graph.macs)} delegated)"


def _planned(graph: Graph) -> str | None:
    return None if graph.planned_bytes is None else size(graph.planned_bytes)


def _share(part: int, whole: int) -> str:
    """Only all is 100%, and only nothing is 0%."""
    percent = round(100 * part / whole)
    return "<1%" if part and not percent else ">99%" if part < whole and percent == 100 else f"{percent}%"


def _weights(model: Artifact) -> str | None:
    if model.tensor_count is None:
        return None
    parts = [plural(model.tensor_count, "tensor")]
    # `parameter_count` takes in buffers and EMA copies, which no framework counts.
    if parameters := model.model_parameter_count or model.parameter_count:
        rest = (model.parameter_count or 0) - parameters
        parts.append(plural(parameters, "parameter") + f" and {plural(rest, 'other value')}" * (rest > 0))
    if model.weight_bytes:
        parts.append(size(model.weight_bytes))
    if optimizer := sum(tensor.optimizer_state for tensor in model.tensors):
        parts[0] += f" ({optimizer:,} of optimizer state)"
    return ", ".join(parts)


def _unusual_first(name: str) -> tuple[bool, str]:
    """A cut list should not hide `os.system` behind a model's own classes."""
    return name.startswith(("__torch__.", "torch.", "collections.", "numpy.")), name


def _port(port: Port, with_graph: bool) -> str:
    name = port.name or f"#{port.position}"
    shape = "" if port.shape is None else str(port.shape)
    return " ".join(filter(None, [f"{port.graph}:{name}" if with_graph else name, (port.dtype or "") + shape]))


def _tensor(tensor: Tensor) -> list[str]:
    stored = "" if tensor.size_bytes is None else size(tensor.size_bytes)
    return ["", printable(tensor.name or "(unnamed)"), printable(tensor.dtype or "?"), str(tensor.shape), stored]
