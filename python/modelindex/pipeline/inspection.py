"""`inspect`: the facts of one file, without a warehouse."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

from modelindex import _native, scanner
from modelindex.errors import FormatError
from modelindex.paths import PathLike, spell, system_path
from modelindex.pipeline.reading import read_file
from modelindex.schema import Artifact
from modelindex.sources import Target, open_model

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def inspect(target: Target) -> Artifact:
    """The rows that a crawl would give a model: a path, bytes, a seekable file, or a Paddle prefix or folder.

    A damaged model is an artifact with that status. FormatError says that the file is no model.
    """
    path = _model_path(target) if isinstance(target, str | os.PathLike) else None
    file = open_model(path or target)
    outcome = read_file(file)
    if outcome.model is None:
        hint = "an archive, not a model" if outcome.role == "archive" else "no model of a known format"
        raise FormatError(f"{path or 'the data'} is {hint}")
    model = scanner.complete(outcome.model)
    model.size_bytes = file.source.size
    if path:
        model.path = spell(path)
        stat = Path(system_path(model.path)).stat()
        model.modified_at = _EPOCH + timedelta(microseconds=stat.st_mtime_ns // 1000)
        model.file_id = _native.file_id(stat.st_ino, stat.st_size, stat.st_mtime_ns)
    return model


def _model_path(target: PathLike) -> str:
    path = os.fspath(target)
    if os.path.lexists(path) and not Path(path).is_dir():
        return path
    from modelindex.decoders.paddle.layout import find_program

    program = find_program(path)
    if program is None and Path(path).is_dir():
        raise FormatError(f"{path} is a folder: name a file in it, or index it with `modelindex crawl`")
    return program or path
