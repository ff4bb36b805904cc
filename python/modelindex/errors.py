"""What modelindex raises. Each message names the cause, and the way out where there is one."""

from typing import ClassVar, Literal

Status = Literal["ok", "damaged", "unreadable", "refused"]
ErrorKind = Literal[
    "corrupt", "truncated", "bad-checksum", "lfs-pointer", "placeholder", "line-ends", "zip-layout",
    "missing-companion", "wrong-companion", "io", "archived", "limit", "unsupported", "timeout", "out-of-memory",
    "internal",
]  # fmt: skip


class ModelIndexError(Exception):
    """The base of every error below."""


class FileError(ModelIndexError):
    """A fault that the tables record, as `status`, `error_kind` and `error`."""

    status: ClassVar[Status]
    kind: ErrorKind

    def __init__(self, message: str, *, kind: ErrorKind | None = None) -> None:
        super().__init__(message)
        self.kind = kind or self.kind


class DamagedError(FileError):
    """A model's bytes are wrong, or a companion is missing or does not fit."""

    status = "damaged"
    kind: ErrorKind = "corrupt"


class UnreadableError(FileError, OSError):
    """The system would not give a file's bytes."""

    status = "unreadable"
    kind: ErrorKind = "io"


class ArchivedError(UnreadableError):
    """An object lies in archival storage, such as Glacier."""

    kind = "archived"


class NoSuchFileError(UnreadableError):
    """No file has this path. A folder may."""


class RefusedError(FileError):
    """Input is past a stated limit."""

    status = "refused"
    kind: ErrorKind = "limit"


class FormatError(ModelIndexError, ValueError):
    """A file is no model, or not of the format that was asked for."""


class UsageError(ModelIndexError, ValueError):
    """An argument or a setting cannot be used as given."""


class WarehouseError(ModelIndexError):
    """The warehouse cannot be opened or written."""


class BusyError(WarehouseError):
    """Another process is writing to the warehouse."""


class QueryError(ModelIndexError):
    """DuckDB rejected a query."""


class FrameworkError(ModelIndexError):
    """A framework is missing, refused a model, crashed, or went past a limit."""

    where = ""
    """The framework and the model, once they are known."""

    @property
    def cause(self) -> str:
        return super().__str__()

    def __str__(self) -> str:
        return f"{self.where}: {self.cause}" if self.where else self.cause
