"""The format table, and Python decoders for the formats that the scanner only recognises.

A decoder is `decode(file, artifact)`, and fills in the artifact. DamagedError, RefusedError and UnreadableError set the
status and keep the facts found so far. FormatError says that the file is no model after all.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module

from msgspec import Struct, msgpack

from modelindex import _native
from modelindex.schema import Artifact
from modelindex.storage.folder import ModelFile

Decoder = Callable[[ModelFile, Artifact], None]


class Format(Struct):
    """A row of the table in `rust/scanner/src/formats.rs`, which explains its columns."""

    name: str
    framework: str
    suffixes: list[tuple[str, str]]
    decoder: str
    loaders: list[str]
    revision: int
    calls: list[str]


_READER_VERSION, _ROWS = msgpack.decode(_native.format_table(), type=tuple[int, list[Format]])
FORMATS = {row.name: row for row in _ROWS}
READER_VERSIONS = {"": _READER_VERSION} | {row.name: _READER_VERSION + row.revision for row in _ROWS}
"""The empty name stands for the files that are no model."""


def suffixes(trust: str) -> tuple[str, ...]:
    return tuple(suffix for row in _ROWS for suffix, level in row.suffixes if level == trust)


def loaded_by(loader: str) -> tuple[str, ...]:
    return tuple(row.name for row in _ROWS if loader in row.loaders)


@cache
def decoder_for(format: str) -> Decoder:
    """It is imported when it is first needed."""
    module, _, function = FORMATS[format].decoder.partition(":")
    decoder: Decoder = getattr(import_module(f"{__name__}.{module}"), function)
    return decoder
