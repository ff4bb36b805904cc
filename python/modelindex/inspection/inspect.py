"""`inspect`: the facts of one file, without a warehouse."""

import os
from datetime import UTC, datetime, timedelta

from modelindex import _native
from modelindex.errors import FormatError, UnreadableError
from modelindex.formats import suffixes
from modelindex.formats.locate import locate
from modelindex.inspection.reading import read_file
from modelindex.paths import shown, spell
from modelindex.schema import Artifact
from modelindex.storage import Target, open_model
from modelindex.storage.archives import describe_archive

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def inspect(target: Target, *, checksum: bool = False) -> Artifact:
    """A crawl's rows for a model: a path or URL, bytes, a seekable file, its folder or a Paddle prefix.

    `checksum` reads every byte, for the SHA-256 and the CRCs of a zip.
    A damaged model is an artifact with that status. FormatError says that the file is no model.
    """
    path, file = locate(target) if isinstance(target, str | os.PathLike) else (None, open_model(target))
    name = shown(path) if path else "the data"
    try:
        outcome = read_file(file, checksum)
    except UnreadableError as error:
        raise UnreadableError(f"cannot read {name}: {error}") from None
    if outcome.archive:
        raise FormatError(f"{name} is an archive, not a model: {describe_archive(file, outcome.archive)}")
    if (model := outcome.model) is None:
        is_part = file.name.endswith(suffixes("part"))
        way_out = ": it is a part of one, so name its folder or its program" if is_part else ""
        raise FormatError(f"{name} is no model of a known format{way_out}")
    model.size_bytes = file.source.size
    if path and file.modified is not None:
        model.path = spell(path)
        for key, value in _native.hub_origin(model.path):
            model.note(key, value)
        model.modified_at = _EPOCH + timedelta(microseconds=file.modified // 1000)
        model.file_id = file.file_id
    return model
