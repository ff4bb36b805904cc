"""`diff`: what differs between two models."""

from msgspec import Struct

from modelindex.lookup.inspect import inspect
from modelindex.schema import Artifact, Difference
from modelindex.storage import Target
from modelindex.warehouse.differences import compare

_WITHOUT_CHECKSUMS = ("safetensors", "gguf")
"""Their tensors get fingerprints only by being read."""


class Diff(Struct):
    """Two models, and what differs between them."""

    before: Artifact
    after: Artifact
    differences: list[Difference]


def diff(before: Target, after: Target) -> Diff:
    """Compare two models, each given as for `inspect`. No difference means that their weights are equal too.

    Weights are read if nothing else differs, and in safetensors and GGUF if the tensors are alike.
    """
    old, new = inspect(before), inspect(after)
    differences = compare(old, new)
    are_alike = all(it.status == "ok" and it.format in _WITHOUT_CHECKSUMS for it in (old, new)) and not any(
        it.aspect == "tensor" for it in differences
    )
    if differences and not are_alike:
        return Diff(old, new, differences)
    old, new = inspect(before, checksum=True), inspect(after, checksum=True)
    if (old.status, old.error) != (new.status, new.error):
        return Diff(old, new, compare(old, new))
    values = [it for it in compare(old, new) if it.aspect == "weights"] if are_alike else []
    if differences or values:
        return Diff(old, new, differences + values)
    # The fingerprint takes in the companions, and leaves out the name that a zip was saved under.
    was, now = (model.content_fingerprint or model.sha256 for model in (old, new))
    content = Difference(aspect="file", name="content", change="changed", before=was, after=now)
    return Diff(old, new, [content] if was != now else [])
