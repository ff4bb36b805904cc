"""Paths as the tables spell them: absolute, with links left unresolved and bytes that are not UTF-8 escaped.

A URL has no user, password or query. Inside an archive, a path goes on after `!/`.
"""

import os
import re
from pathlib import Path

from modelindex import _native

PathLike = str | os.PathLike[str]

INSIDE = "!/"
_NO_UTF8 = re.compile("[\udc80-\udcff]")
"""How Python holds such a byte of a name."""
_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]+"
_URL = re.compile(rf"{_SCHEME}://")
# A password may hold any character, as AWS's hold slashes; a bucket's name holds no colon.
_URL_PARTS = re.compile(rf"({_SCHEME})://(?:[^/?:]*:[^@]*@)?(?:[^/?]*@)?([^?]*)")


def is_url(path: PathLike) -> bool:
    return isinstance(path, str) and _URL.match(path) is not None


def spell(path: PathLike) -> str:
    """A path or URL that a user gave: as the system names it, or as a table does."""
    if isinstance(path, str) and (url := _URL_PARTS.match(path)):
        return f"{url[1].lower()}://{spell_key(system_path(url[2].rstrip('/')))}"
    absolute = _absolute(path)
    if "\\x" in absolute and absolute.isprintable() and not os.path.lexists(absolute):
        return absolute
    return spell_name(absolute)


def _absolute(path: PathLike) -> str:
    """A link is resolved only where `..` follows it: that leads to the parent of its target, not of the link."""
    so_far = Path("/")
    for part in Path(path).absolute().parts[1:]:
        if part == "..":
            so_far = (Path(os.path.realpath(so_far)) if os.path.islink(so_far) else so_far).parent  # noqa: PTH114
        else:
            so_far /= part
    return str(so_far)


def spell_name(name: str) -> str:
    """A name that the system gave."""
    return _native.escape(os.fsencode(name))


def spell_key(key: str) -> str:
    """A key that an object store gave."""
    return escape_question_marks(spell_name(key))


def escape_question_marks(spelled: str) -> str:
    """In the URL of an object, they must not read as a query."""
    return spelled.replace("?", r"\x3f")


def spell_glob(glob: str) -> str:
    """A glob for spelled paths, in which a backslash takes a second one to stand for itself."""
    return _NO_UTF8.sub(lambda byte: "\\" + spell_name(byte[0]), glob)


def is_utf8(path: PathLike) -> bool:
    return _NO_UTF8.search(os.fspath(path)) is None


def shown(path: PathLike) -> str:
    """What a user gave, fit for a message."""
    return spell(path) if is_url(path) else spell_name(os.fspath(path))


def system_path(spelled: str) -> str:
    return spelled if is_url(spelled) else os.fsdecode(_native.unescape(spelled))


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith((folder.rstrip("/") + "/", folder + INSIDE))


def archives_above(path: str) -> list[str]:
    """What may be the archive that a path leads into, outermost first. A folder's name may end with `!` too."""
    return [path[: found.start()] for found in re.finditer(INSIDE, path)]
