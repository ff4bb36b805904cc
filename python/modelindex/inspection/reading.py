"""One file, through the scanner and its decoder. `inspect` and a crawl's workers both come this way."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from modelindex.errors import DamagedError, FormatError, RefusedError, UnreadableError
from modelindex.formats import decoder_for
from modelindex.formats import scan as scanner
from modelindex.schema import Artifact, Status
from modelindex.storage.folder import ModelFile

FAULTS: dict[type[Exception], Status] = {
    DamagedError: "damaged",
    UnreadableError: "unreadable",
    RefusedError: "refused",
}


class Outcome(Struct):
    """What a file turned out to be. Rust's `Outcome` has the same fields."""

    model: Artifact | None = None
    role: Literal["archive", "other", "skipped"] = "other"
    """Of a file that is no model."""
    note: str | None = None
    failure: Status | None = None
    """What kept a file from being read, if that leaves open whether it is or holds a model."""
    claims: list[str] = []
    watched: list[str] = []
    inner: list[Inner] = []


class Inner(Struct):
    """A member of an archive. Its name is what follows the `!/` in its path."""

    name: str
    real_name: str
    """The same, with links resolved."""
    size: int
    modified: int
    """In nanoseconds since 1970."""
    crc32: int
    outcome: Outcome


def read_file(file: ModelFile) -> Outcome:
    """An archive is not opened, and its note is its kind.

    The totals of a decoder's model are left to `scanner.complete`, which a crawl applies in Rust.
    """
    kind, model = scanner.identify(file.source, file.name)
    if model is None:
        return Outcome() if kind == "nothing" else Outcome(role="archive", note=kind)
    if kind == "nominated":
        model = _decode(file, model)
    if file.folder is None:
        return Outcome(model)
    return Outcome(model, claims=sorted(file.folder.claimed) if model else [], watched=sorted(file.folder.watched))


def _decode(file: ModelFile, model: Artifact) -> Artifact | None:
    decode = decoder_for(str(model.format))
    try:
        decode(file, model)
    except FormatError:
        return None
    except Exception as error:
        model.status, model.error = explain(error)
    return model


def without_facts(model: Artifact) -> Artifact:
    """For a model whose facts cannot be encoded."""
    cause = "it holds a number or a name that no table can"
    return Artifact(format=model.format, framework=model.framework, status="damaged", error=cause)


def explain(error: Exception) -> tuple[Status, str]:
    """The status and the cause that an exception stands for."""
    for fault, status in FAULTS.items():
        if isinstance(error, fault):
            return status, str(error)
    if isinstance(error, MemoryError):
        return "refused", "decoding it needs more memory than a worker may use"
    if isinstance(error, ImportError):
        return "unreadable", f"its decoder needs the module {error.name}, which is missing: install modelindex again"
    if isinstance(error, RecursionError):
        return "refused", "its content is nested too deeply"
    # The exception's own text may quote the file.
    return "damaged", f"its content is not what its format prescribes ({type(error).__name__})"
