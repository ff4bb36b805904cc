"""Python's part in reading a file: the scanner's reader calls on it for the formats that have a decoder."""

from dataclasses import replace
from typing import NamedTuple

from msgspec import Struct, msgpack

from modelindex import _native
from modelindex._native import Archive, Source
from modelindex.errors import DamagedError, FileError, FormatError, NoSuchFileError, RefusedError, UnreadableError
from modelindex.formats import decoder_for
from modelindex.schema import Artifact
from modelindex.storage.archives import ArchiveFolder
from modelindex.storage.folder import Folder, ModelFile

_ARTIFACT = msgpack.Decoder(Artifact)


class Outcome(NamedTuple):
    model: Artifact | None
    archive: str | None
    """The kind of archive that the file is. It is not opened."""
    claims: list[str]


class Decoded(Struct):
    """Rust's `Facts` has the same fields."""

    model: Artifact | None
    claims: list[str] = []
    watched: list[str] = []


class Answer(NamedTuple):
    facts: bytes
    """An encoded `Decoded`."""
    error_kind: str | None


def read_file(file: ModelFile, checksum: bool = False) -> Outcome:
    """In this process. A crawl comes the same way, with its decoders in others."""
    folder = file.folder
    archive, prefix = (folder.archive, folder.prefix) if isinstance(folder, ArchiveFolder) else (None, "")
    facts, kind, claims = _native.read(file.source, prefix + file.name, archive, checksum, _InProcess(file))
    model = _ARTIFACT.decode(facts) if facts else None
    if folder:
        folder.check_requests(model.error_kind if model else None)
    return Outcome(model, kind, claims)


class _InProcess(NamedTuple):
    file: ModelFile

    def open(self, path: str) -> Source:
        if self.file.folder is None or (source := self.file.folder.open(path)) is None:
            raise NoSuchFileError(f"{path} is gone")
        return source

    def folder(self, path: str) -> Folder | None:
        return self.file.folder

    def decode(self, source: Source, path: str, archive: Archive | None, nominated: bytes) -> bytes:
        return decode(self.file, nominated).facts


def decode(file: ModelFile, nominated: bytes) -> Answer:
    model, folder = _ARTIFACT.decode(nominated), file.folder
    decoded = Decoded(model)
    try:
        if model.compression:
            file = replace(file, source=file.source.expand())
        decoder_for(str(model.format))(file, model)
    except FormatError:
        decoded.model = None
    except Exception as error:
        model.fail(explain(error))
    if folder:
        decoded.claims, decoded.watched = sorted(folder.claimed) if decoded.model else [], sorted(folder.watched)
    try:
        return Answer(msgpack.encode(decoded), model.error_kind)
    except (OverflowError, UnicodeError):
        bare = Artifact(format=model.format, framework=model.framework)
        bare.fail(DamagedError("it holds a number or a name that no table can"))
        return Answer(msgpack.encode(Decoded(bare)), bare.error_kind)


def explain(error: Exception) -> FileError:
    """The fault that a decoder's exception stands for."""
    if isinstance(error, FileError):
        return error
    if isinstance(error, MemoryError):
        return RefusedError("decoding it needs more memory than a worker may use", kind="out-of-memory")
    if isinstance(error, ImportError):
        return UnreadableError(f"its decoder needs the module {error.name}, which is missing: install modelindex again")
    if isinstance(error, RecursionError):
        return RefusedError("its content is nested too deeply")
    # The exception's own text may quote the file.
    cause = f"a bug in modelindex's decoder ({type(error).__name__}): upgrade, or report this file"
    return RefusedError(cause, kind="internal")
