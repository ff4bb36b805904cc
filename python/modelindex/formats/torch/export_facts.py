"""The torch.save files beside an exported program, as rows."""

from modelindex._native import Source
from modelindex.errors import DamagedError
from modelindex.formats.facts import add_nested
from modelindex.paths import INSIDE
from modelindex.schema import Artifact, Tensor


def describe_saved(artifact: Artifact, member: str, source: Source) -> list[Tensor]:
    """Add the pickles and imports of a member that torch.save or pickle wrote, and give its tensors."""
    if not source.size:  # how exporters write None
        return []
    saved = add_nested(artifact, member, source, by_pickle=True)
    if saved is None:
        raise DamagedError(f"{member} is neither a torch.save zip nor a pickle")
    if fault := saved.fault(member):
        raise fault
    for tensor in saved.tensors:
        tensor.storage = tensor.storage and member + INSIDE + tensor.storage
    return saved.tensors


def distinct(tensors: list[Tensor]) -> list[Tensor]:
    """Each method of a module stores that module's weights again. Keep the first of each name, layout and value."""
    first: dict[tuple[object, ...], Tensor] = {}
    for tensor in tensors:
        first.setdefault((tensor.name, tensor.dtype, tensor.fingerprint, *(tensor.shape or ())), tensor)
    return list(first.values())
