"""The model that a user means: a file, the folder of a model, or a Paddle prefix."""

from contextlib import suppress

from modelindex.errors import FormatError, NoSuchFileError, UnreadableError
from modelindex.paths import INSIDE, PathLike, shown, spell, system_path
from modelindex.storage import open_folder, open_model
from modelindex.storage.archives import ArchiveFolder
from modelindex.storage.folder import ModelFile
from modelindex.storage.local import LocalFolder

_MODELS_THAT_ARE_FOLDERS = [
    ".metadata",
    "saved_model.pb",
    "Data/com.apple.CoreML/model.mlmodel",
    "model.mil",
    "model.espresso.net",
]


def locate(target: PathLike) -> tuple[PathLike, ModelFile]:
    """The model's own file, and its path."""
    try:
        return target, open_model(target)
    except NoSuchFileError:
        if found := _model_in(target):
            return system_path(found), open_model(system_path(found))
        raise


def _model_in(target: PathLike) -> str | None:
    from modelindex.formats.paddle.layout import find_program

    path = spell(target)
    with suppress(UnreadableError):
        folder = open_folder(path)
        for name in _MODELS_THAT_ARE_FOLDERS:
            if folder and folder.open(name) is not None:
                return f"{path}/{name}"
        if program := find_program(path, folder):
            return program
        if isinstance(folder, ArchiveFolder) and f"{path}/".endswith(INSIDE):
            return path[:-1]  # the archive itself, whose reader names the models in it
        if isinstance(folder, LocalFolder):
            raise FormatError(
                f"{shown(target)} is a folder: name a model file in it, or index it with `modelindex crawl`"
            )
    return None
