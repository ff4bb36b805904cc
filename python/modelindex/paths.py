"""Paths as the tables spell them: absolute, with links left unresolved and bytes that are not UTF-8 escaped."""

import os

from modelindex import _native

PathLike = str | os.PathLike[str]


def spell(path: PathLike) -> str:
    """A path that a user gave: as the system names it, or as a table does."""
    absolute = os.path.abspath(path)  # noqa: PTH100 (Path.absolute keeps "..", and Path.resolve follows links)
    if "\\x" in absolute and absolute.isprintable() and not os.path.lexists(absolute):
        return absolute
    return spell_name(absolute)


def spell_name(name: str) -> str:
    """A name that the system gave."""
    return _native.escape(os.fsencode(name))


def system_path(spelled: str) -> str:
    return os.fsdecode(_native.unescape(spelled))


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")
