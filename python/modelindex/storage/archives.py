"""Members of zips and tars, each with the files beside it."""

from contextlib import suppress
from itertools import islice

from modelindex._native import Archive, Source, has_model_suffix, member_id, scan
from modelindex.errors import DamagedError, FormatError, NoSuchFileError, RefusedError, UnreadableError
from modelindex.paths import INSIDE, archives_above, spell_name, system_path
from modelindex.storage.folder import Folder, ModelFile

_OFFERED = 6


def as_archive(file: ModelFile, depth: int) -> Archive:
    """`depth` is the number of archives around it."""
    kind, model = scan(file.source, file.name)
    if model or kind == "nothing":
        raise FormatError(f"{file.name} is {'a model, not an archive' if model else 'no zip or tar'}")
    return Archive(file.source, kind, depth)


def member_of(archive: Archive, name: str) -> ModelFile:
    folder, slash, file_name = name.rpartition("/")
    source = archive.open(name)
    if source is None:
        raise UnreadableError(f"the archive has no file {name}")
    return ModelFile(source, file_name, ArchiveFolder(archive, folder + slash))


def open_member(outermost: ModelFile, path: str) -> ModelFile:
    """`path` may lead through further archives."""
    file, rest = outermost, spell_name(system_path(path))
    real_names: list[str] = []
    while True:
        archive = as_archive(file, len(real_names))
        name = next(filter(archive.find, [rest, *archives_above(rest)]), rest)
        found = archive.find(name)
        if found is None:
            archive.check_complete()
            raise NoSuchFileError(f"{file.name} has no file {rest}; {_offer(archive, rest)}")
        real_name, size, modified = found
        real_names.append(real_name)
        file = member_of(archive, name)
        if name == rest:
            file.modified = modified
            file.file_id = member_id(outermost.file_id or "", INSIDE.join(real_names), size, modified)
            return file
        rest = rest.removeprefix(name + INSIDE)


def describe_archive(file: ModelFile, kind: str) -> str:
    """For someone who named an archive where a model was wanted."""
    try:
        return _offer(Archive(file.source, kind, 0), "")
    except (DamagedError, RefusedError) as error:
        return str(error)


def _offer(archive: Archive, start: str) -> str:
    def is_something(name: str) -> bool:
        with suppress(DamagedError, RefusedError):
            return has_model_suffix(name) or scan((file := member_of(archive, name)).source, file.name)[0] != "nothing"
        return False

    def first(prefix: str) -> list[str]:
        names = (name for name in archive.candidates() if name.startswith(prefix))
        return list(islice(filter(is_something, names), _OFFERED + 1))

    if names := first(start) or (first("") if start else []):
        listed = ", ".join(names[:_OFFERED]) + ", ..." * (len(names) > _OFFERED)
        return f"after its name and {INSIDE}, give one of: {listed}"
    return "it holds no model"


class ArchiveFolder(Folder):
    def __init__(self, archive: Archive, prefix: str) -> None:
        super().__init__()
        self.archive, self.prefix = archive, prefix

    def _list(self) -> list[str]:
        return self.archive.names_in(self.prefix)

    def _open(self, name: str) -> Source | None:
        try:
            return self.archive.open(self.prefix + name)
        except (DamagedError, RefusedError) as error:
            raise type(error)(f"{name}: {error}", kind=error.kind) from None
