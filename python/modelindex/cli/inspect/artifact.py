"""One model on one screen."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import IO

from modelindex.schema import Artifact, Port, Tensor
from modelindex.text import columns, more, plural, printable, size, some, styled, width_of

_SHOWN = 8
"""Of each list, unless all is asked for."""


def write_artifact(model: Artifact, stream: IO[str], everything: bool = False) -> None:
    limit = None if everything else _SHOWN
    rows = [["", name, printable(value)] for name, value in _facts(model, limit) if value]
    print(styled(printable(model.path), "bold", stream), file=stream)
    stream.writelines(f"{line}\n" for line in columns(rows, width=width_of(stream)))
    if model.tensors:
        shown = model.tensors if everything else sorted(model.tensors, key=lambda t: -(t.size_bytes or 0))[:limit]
        whole = len(shown) == len(model.tensors)
        heading = ["", "tensor" if whole else "largest tensors", "dtype", "shape", "size"]
        table = [heading, *map(_tensor, model.tensors if whole else shown)]
        print(file=stream)
        stream.writelines(f"{line}\n" for line in columns(table, [False] * 4 + [True], width_of(stream)))
        if not whole:
            print(f"  {more(len(model.tensors) - len(shown))} (--all lists them)", file=stream)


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
        notes[note.key].append(note.value)
    for key in list(notes)[: limit and 2 * limit]:
        yield printable(key), some(notes[key], limit)


def _weights(model: Artifact) -> str | None:
    if model.tensor_count is None:
        return None
    parts = [plural(model.tensor_count, "tensor")]
    if model.parameter_count:
        parts.append(plural(model.parameter_count, "parameter"))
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
