"""What the decoders of these formats share."""

from collections import Counter
from collections.abc import Container, Mapping, Sequence, Set
from math import prod

from msgspec.structs import replace

from modelindex._native import Source
from modelindex.errors import DamagedError
from modelindex.formats import scan as scanner
from modelindex.paths import INSIDE
from modelindex.schema import Artifact, Tensor
from modelindex.storage.folder import Folder
from modelindex.text import some

UNKNOWN = -1
"""In `parameter_count` or `weight_bytes`. In `tensor_count`, it voids all three."""
MAX_TENSORS = 1_000_000
MAX_RANK = 64
LONGEST_NOTE = 256
MAX_NOTES = 1000
_LONGEST_ARGUMENT = 16


def add_property(artifact: Artifact, key: str, value: object) -> None:
    """Note what a writer said of its model. A long text, such as a template or a picture, is content and no fact."""
    if value != "" and max(len(key), len(str(value))) <= LONGEST_NOTE and len(artifact.metadata) < MAX_NOTES:
        artifact.note(key, value)


def constant(name: str | None, dtype: str | None, shape: list[int]) -> Tensor:
    """The row of a value that a graph stores. Shapes, axes, flags and scalars are its arguments, and no weights."""
    if len(shape) > MAX_RANK or min(sizes := [count := prod(shape), *shape]) < 0 or max(sizes) >= 2**56:
        raise DamagedError(f"tensor {name}: no tensor can have its shape")
    is_scalar = count == 1 and len(shape) != 1  # a bias may have the shape [1]
    is_argument = is_scalar or (count <= _LONGEST_ARGUMENT and dtype in ("bool", "int32", "int64", "string"))
    return Tensor(name, dtype, shape, count, role="other" if is_argument else None)


def check_size(tensor: Tensor, size: int, needed: int, *, exactly: bool = False) -> None:
    if size < needed or (exactly and size > needed):
        has = f"{size:,}" if size else "no data"
        raise DamagedError(f"tensor {tensor.name}: its shape {tensor.shape} needs {needed:,} bytes, and it has {has}")


def check_names(made: Sequence[str], read: Set[str], outer: Container[str] = ()) -> None:
    """In a graph whose values go by name, each is made once, and each that is read is made."""
    distinct = set(made)
    if len(distinct) < len(made):
        twice = sorted(name for name, times in Counter(made).items() if times > 1)
        raise DamagedError(f"its graph makes the value {some(twice, 1)} more than once")
    if dangling := sorted(name for name in read - distinct if name not in outer):
        raise DamagedError(f"its graph reads the value {some(dangling, 1)}, which nothing makes")


def add_nested(
    artifact: Artifact, member: str, source: Source, name: str = "", *, by_pickle: bool = False
) -> Artifact | None:
    """Read a pickle or a `torch.save` that loading the model unpickles. Its imports and its fault are the model's.

    None if it is neither. `name` is a file name that says what is expected. `by_pickle` names the rows
    `member!/data.pkl` and so on, rather than `member`.
    """
    nested = scanner.scan(source, name)
    if nested is None:
        return None

    def inside(inner: str | None) -> str:
        return member + INSIDE + inner if inner and by_pickle else member

    artifact.pickles += [replace(row, member=inside(row.member)) for row in nested.pickles]
    artifact.imports += [replace(row, member=inside(row.member)) for row in nested.imports]
    if fault := nested.fault(member):
        artifact.fail(fault)
    return nested


def claim_data(folder: Folder, needed: Mapping[str, int], what: str) -> int:
    """Make files companions, hold each against the bytes that are needed of it, and give their total size."""
    total, faults, is_missing = 0, [], False
    for name, size in needed.items():
        source = folder.open(name)
        if source is None:
            faults.append(f"its {what} {name} is missing")
            is_missing = True
            continue
        folder.claim(name)
        total += source.size
        if source.size < size:
            faults.append(f"its {what} {name} is truncated: it has {source.size:,} of {size:,} bytes")
    if faults:
        raise DamagedError(some(sorted(faults), 1), kind="missing-companion" if is_missing else "truncated")
    return total


def claim_if_present(folder: Folder, *names: str) -> int:
    """The same for files that a model can do without."""
    return claim_data(folder, {name: 0 for name in names if folder.open(name) is not None}, "file")
