"""`inspect`: the facts of one file, without a warehouse."""

import os
from datetime import UTC, datetime, timedelta

from modelindex import _native
from modelindex.errors import DamagedError, FormatError, UnreadableError
from modelindex.formats import scan as scanner
from modelindex.formats.locate import locate
from modelindex.inspection.reading import read_file, without_facts
from modelindex.paths import shown, spell
from modelindex.schema import Artifact
from modelindex.storage import Target, open_model
from modelindex.storage.archives import describe_archive

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_PARTS_OF_MODELS = (".pdiparams", "__params__", ".distcp", ".onnx.data", ".onnx_data")


def inspect(target: Target, *, checksum: bool = False) -> Artifact:
    """A crawl's rows for a model: a path or URL, bytes, a seekable file, its folder or a Paddle prefix.

    `checksum` reads every byte, for the SHA-256 and the CRCs of a zip.
    A damaged model is an artifact with that status. FormatError says that the file is no model.
    """
    path, file = locate(target) if isinstance(target, str | os.PathLike) else (None, open_model(target))
    name = shown(path) if path else "the data"
    try:
        outcome = read_file(file)
    except UnreadableError as error:
        raise UnreadableError(f"cannot read {name}: {error}") from None
    if outcome.role == "archive":
        raise FormatError(f"{name} is an archive, not a model: {describe_archive(file, str(outcome.note))}")
    if checksum and outcome.model:
        from modelindex.inspection.checksums import add_checksums

        add_checksums(file, outcome.model)
    if file.folder and file.folder.fault:
        raise UnreadableError(f"cannot read {name}: {file.folder.fault}")
    if outcome.model is None:
        is_part = file.name.endswith(_PARTS_OF_MODELS)
        way_out = ": it is a part of one, so name its folder or its program" if is_part else ""
        raise FormatError(f"{name} is no model of a known format{way_out}")
    model = _complete(outcome.model)
    model.size_bytes = file.source.size
    if path and file.modified is not None:
        model.path = spell(path)
        for key, value in _native.hub_origin(model.path):
            model.note(key, value)
        model.modified_at = _EPOCH + timedelta(microseconds=file.modified // 1000)
        model.file_id = file.file_id
    return model


def _complete(model: Artifact) -> Artifact:
    try:
        return scanner.complete(model)
    except (OverflowError, UnicodeError, DamagedError):
        return without_facts(model)
