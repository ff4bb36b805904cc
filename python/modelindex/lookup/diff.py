"""`diff`: what differs between two models."""

from msgspec import Struct

from modelindex.lookup.inspect import inspect
from modelindex.schema import Artifact, Difference
from modelindex.storage import Target
from modelindex.warehouse.differences import compare


class Diff(Struct):
    """Two models, and what differs between them."""

    before: Artifact
    after: Artifact
    differences: list[Difference]


def diff(before: Target, after: Target) -> Diff:
    """Compare two models, each given as for `inspect`. No difference means that their weights are equal too.

    Weights are read only if nothing else differs.
    """
    old, new = inspect(before), inspect(after)
    if differences := compare(old, new):
        return Diff(old, new, differences)
    old, new = inspect(before, checksum=True), inspect(after, checksum=True)
    if (old.status, old.error) != (new.status, new.error):
        return Diff(old, new, compare(old, new))
    # The fingerprint takes in the companions, and leaves out the name that a zip was saved under.
    was, now = (model.content_fingerprint or model.sha256 for model in (old, new))
    content = Difference(aspect="file", name="content", change="changed", before=was, after=now)
    return Diff(old, new, [content] if was != now else [])
