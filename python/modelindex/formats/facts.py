"""What the decoders of these formats share."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from modelindex.errors import DamagedError
from modelindex.paths import spell
from modelindex.schema import Artifact, Graph, Operator, Port
from modelindex.storage.folder import Folder
from modelindex.text import some

Described = tuple[str | None, str | None, list[int] | None]
"""A name, dtype and shape."""

UNKNOWN = -1
"""In `parameter_count` or `weight_bytes`. In `tensor_count`, it voids all three."""
MAX_TENSORS = 1_000_000
MAX_RANK = 64
LONGEST_NOTE = 256
MAX_NOTES = 1000
_URL = re.compile(r"""[A-Za-z][A-Za-z0-9+.-]+://[^\s"'\\]+""")


def add_graph(artifact: Artifact, name: str, kind: str, calls: Counter[str]) -> None:
    artifact.graphs.append(Graph(name, kind, calls.total()))
    artifact.operators.extend(Operator(name, operator, count) for operator, count in calls.items())


def add_ports(artifact: Artifact, graph: str, inputs: Iterable[Described], outputs: Iterable[Described]) -> None:
    artifact.ports += [Port(graph, "input", position, *port) for position, port in enumerate(inputs)]
    artifact.ports += [Port(graph, "output", position, *port) for position, port in enumerate(outputs)]


def add_property(artifact: Artifact, key: str, value: object) -> None:
    """Note what a writer said of its model. A long text, such as a template or a picture, is content and no fact.

    A URL loses its user, password and query.
    """
    if value != "" and max(len(key), len(str(value))) <= LONGEST_NOTE and len(artifact.metadata) < MAX_NOTES:
        artifact.note(key, _URL.sub(lambda url: spell(url[0]), value) if isinstance(value, str) else value)


def claim_data(folder: Folder, needed: Mapping[str, int], what: str) -> int:
    """Make files companions, hold each against the bytes that are needed of it, and give their total size."""
    total, faults = 0, []
    for name, size in needed.items():
        source = folder.open(name)
        if source is None:
            faults.append(f"its {what} {name} is missing")
            continue
        folder.claim(name)
        total += source.size
        if source.size < size:
            faults.append(f"its {what} {name} is cut short: it has {source.size:,} of {size:,} bytes")
    if faults:
        raise DamagedError(some(sorted(faults), 1))
    return total


def claim_if_present(folder: Folder, *names: str) -> int:
    """The same for files that a model can do without."""
    return claim_data(folder, {name: 0 for name in names if folder.open(name) is not None}, "file")
