"""A model file with the files beside it, as a decoder sees it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from modelindex._native import Source, unescape
from modelindex.errors import UnreadableError


class Folder(ABC):
    """The place that holds a model. It notes what is asked of it: a change to any of that has the model read again."""

    def __init__(self) -> None:
        self.watched: set[str] = set()
        self.claimed: set[str] = set()
        self.fault: UnreadableError | None = None
        """A request that failed. What was found here is void, even if a reader made light of the error."""
        self.denied: UnreadableError | None = None
        """A companion that may not be read, and passed for absent. It explains a model that is not ok."""

    def names(self, suffix: str = "") -> list[str]:
        """The files directly in this folder, sorted; with a suffix such as `.pte`, only those."""
        self.watched.add(f"*{suffix}")
        return [name for name in self._list() if name.endswith(suffix)]

    def open(self, name: str) -> Source | None:
        """A file in or below this folder, or None. A name that leads out of the folder is never opened."""
        parts = [part for part in name.split("/") if part != "."]
        raw = unescape("/".join(parts))  # an escape may stand for a dot or a slash
        if b"\0" in raw or {b"", b".."} & set(raw.split(b"/")):
            return None
        name = "/".join(parts)
        self.watched.add(name)
        return self._open(name)

    def claim(self, name: str) -> None:
        """Make a file that was opened a companion of the model."""
        self.claimed.add("/".join(part for part in name.split("/") if part != "."))

    def at_hand(self) -> dict[str, bytes | None] | None:
        """All names directly in it, and the content of some, if that takes no request and few bytes."""
        return None

    def check_requests(self, error_kind: str | None) -> None:
        """A reader that tries several things may have taken a failed request for a wrong guess."""
        if fault := self.fault or (self.denied if error_kind else None):
            raise fault

    @abstractmethod
    def _list(self) -> list[str]: ...

    @abstractmethod
    def _open(self, name: str) -> Source | None: ...


@dataclass
class ModelFile:
    """A file to decode. One that was given as bytes has no name, and no folder to look for companions in."""

    source: Source
    name: str = ""
    folder: Folder | None = None
    modified: int | None = None
    """In nanoseconds since 1970."""
    file_id: str | None = None
