"""`inspect`: the facts of one file, without a warehouse."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

from modelindex import _native, scanner
from modelindex.errors import DamagedError, FormatError, UnreadableError
from modelindex.paths import PathLike, is_url, shown, spell
from modelindex.pipeline.reading import read_file, without_facts
from modelindex.schema import Artifact
from modelindex.sources import Target, open_model
from modelindex.sources.archives import describe_archive

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MODELS_THAT_ARE_FOLDERS = [
    ".metadata",
    "saved_model.pb",
    "Data/com.apple.CoreML/model.mlmodel",
    "model.mil",
    "model.espresso.net",
]


def inspect(target: Target, *, checksum: bool = False) -> Artifact:
    """A crawl's rows for a model: a path or URL, bytes, a seekable file, its folder or a Paddle prefix.

    `checksum` reads every byte, for the SHA-256 and the CRCs of a zip.
    A damaged model is an artifact with that status. FormatError says that the file is no model.
    """
    path = _model_path(target) if isinstance(target, str | os.PathLike) else None
    file = open_model(path or target)
    name = shown(path) if path else "the data"
    try:
        outcome = read_file(file)
    except UnreadableError as error:
        raise UnreadableError(f"cannot read {name}: {error}") from None
    if outcome.role == "archive":
        raise FormatError(f"{name} is an archive, not a model: {describe_archive(file, str(outcome.note))}")
    if checksum and outcome.model:
        from modelindex.pipeline.checksums import add_checksums

        add_checksums(file, outcome.model)
    if file.folder and file.folder.fault:
        raise UnreadableError(f"cannot read {name}: {file.folder.fault}")
    if outcome.model is None:
        raise FormatError(f"{name} is no model of a known format")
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


def _model_path(target: PathLike) -> str:
    path = os.fspath(target)
    if is_url(path) or (os.path.lexists(path) and not Path(path).is_dir()):
        return path
    for name in _MODELS_THAT_ARE_FOLDERS:
        if Path(path, name).is_file():
            return str(Path(path, name))
    from modelindex.decoders.paddle.layout import find_program

    program = find_program(path)
    if program is None and Path(path).is_dir():
        raise FormatError(f"{path} is a folder: name a file in it, or index it with `modelindex crawl`")
    return program or path
