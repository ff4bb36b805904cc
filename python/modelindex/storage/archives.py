"""Members of zips and tars, each among its neighbours."""

from modelindex._native import Archive, Source, member_id, scan
from modelindex.errors import DamagedError, FormatError, NoSuchFileError, RefusedError, UnreadableError
from modelindex.paths import INSIDE, archives_above, spell_name, system_path
from modelindex.storage.folder import Folder, ModelFile

DEEPEST_NESTING = 4
"""Archives within archives, counting the outermost."""


def open_archive(file: ModelFile, kind: str, depth: int) -> Archive:
    if depth > DEEPEST_NESTING:
        raise RefusedError(f"archives are nested more than {DEEPEST_NESTING} deep")
    return Archive(file.source, kind)


def as_archive(file: ModelFile, depth: int) -> Archive:
    kind, model = scan(file.source, file.name)
    if model or kind == "nothing":
        raise FormatError(f"{file.name} is {'a model, not an archive' if model else 'no zip or tar'}")
    return open_archive(file, kind, depth)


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
        archive = as_archive(file, len(real_names) + 1)
        name = next(filter(archive.find, [rest, *archives_above(rest)]), rest)
        found = archive.find(name)
        if found is None:
            archive.check_complete()
            raise NoSuchFileError(f"{file.name} has no file {rest}; {_offer(archive, rest)}")
        real_name, size, modified, _ = found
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
        return _offer(open_archive(file, kind, 1), "")
    except (DamagedError, RefusedError) as error:
        return str(error)


def _offer(archive: Archive, start: str) -> str:
    names = archive.candidates()
    names = [name for name in names if name.startswith(start)] or names
    if not names:
        return "it holds no model"
    return f"after its name and {INSIDE}, give one of: {', '.join(names[:6])}{', ...' * (len(names) > 6)}"


class ArchiveFolder(Folder):
    def __init__(self, archive: Archive, prefix: str) -> None:
        super().__init__()
        self._archive, self._prefix = archive, prefix

    def corrupt(self) -> set[str]:
        names = self._archive.corrupt_members()
        return {name.removeprefix(self._prefix) for name in names if name.startswith(self._prefix)}

    def _list(self) -> list[str]:
        return self._archive.names_in(self._prefix)

    def _open(self, name: str) -> Source | None:
        try:
            return self._archive.open(self._prefix + name)
        except (DamagedError, RefusedError) as error:
            raise type(error)(f"{name}: {error}") from None
