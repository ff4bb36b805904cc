"""`diff`: what differs between two model files."""

import hashlib

from msgspec import Struct

from modelindex.pipeline.inspection import inspect
from modelindex.pipeline.reading import read_file
from modelindex.schema import Artifact, Difference
from modelindex.sources import Target, open_model
from modelindex.warehouse.differences import compare

_CHUNK = 4 << 20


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
    if old.content_fingerprint and old.content_fingerprint == new.content_fingerprint:
        # Two saves of one model differ in their zips' top folder. Equal CRCs settle it, if the bytes still match them.
        old, new = inspect(before, checksum=True), inspect(after, checksum=True)
        return Diff(old, new, compare(old, new))
    was, now = _digest(old.path or before), _digest(new.path or after)
    content = Difference(aspect="file", name="content", change="changed", before=was, after=now)
    return Diff(old, new, [content] if was != now else [])


def _digest(target: Target) -> str:
    """Of a model's bytes, followed by those of its companions."""
    file, digest = open_model(target), hashlib.sha256()
    companions = map(file.folder.open, read_file(file).claims) if file.folder else ()
    for source in filter(None, [file.source, *companions]):
        for offset in range(0, source.size, _CHUNK):
            digest.update(source.read(offset, min(_CHUNK, source.size - offset)))
    return digest.hexdigest()[:16]
