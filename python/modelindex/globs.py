"""The one dialect of path globs, as regular expressions that Python, Rust and DuckDB read alike.

They read as in `.gitignore`, and one that names a folder or an archive covers all that is in it.
"""

import os
import posixpath
import re

from modelindex.errors import UsageError
from modelindex.paths import spell_glob

_TOKEN = re.compile(r"(?<![^/])\*\*/|\*\*|[*?{,}]|\[[!^]?[^]/]+\]|\\[][*?{},\\]|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def anchored(glob: str, folder: str) -> str:
    """With `~`, `.` and `..` resolved, the last two from that folder."""
    glob = spell_glob(os.path.expanduser(glob.strip())).rstrip("/") or "/"  # noqa: PTH111 (a glob is no Path)
    if glob.partition("/")[0] in (".", ".."):
        glob = re.sub(r"[][*?{},\\]", r"\\\g<0>", folder).rstrip("/") + "/" + glob
    scheme, separator, rest = glob.rpartition("://")
    return scheme + separator + posixpath.normpath(rest)


def regex(glob: str, folder: str, below: str = "") -> str:
    """`folder` is where `./` starts. A glob that is not absolute matches at any depth in `below`."""
    text = anchored(glob, folder).removesuffix("/**")
    if text.startswith("/") or "://" in text or not text:
        start = _regex(text.rstrip("/"))
    else:
        start = f"{_escape(below.rstrip('/')) + '/' if below else ''}(?:.*/)?{_regex(text.removeprefix('*/'))}"
    expression = f"(?s)^{start}(?:!?/|$)"
    try:
        re.compile(expression)
    except re.error:
        raise UsageError(f"`{glob}` is no valid glob; look at its brackets and braces") from None
    return expression


def _regex(glob: str) -> str:
    tokens = _TOKEN.findall(glob)
    pieces, depth = [], 0
    for index, token in enumerate(tokens):
        if token == "{" and tokens[index:].count("}") > depth:
            pieces.append("(?:")
            depth += 1
        elif depth and token in ",}":
            pieces.append("|" if token == "," else ")")
            depth -= token == "}"
        elif token.startswith("[") and len(token) > 1:
            negated = token[1] in "!^"
            members = _escape(token[1 + negated : -1]).replace(r"\-", "-")
            pieces.append(f"(?:[{'^/' * negated}{members}]|{_escape(token)})")  # `run[1]` may be a folder's own name
        else:
            pieces.append(_WILDCARDS.get(token) or _escape(token[-1]))
    return "".join(pieces)


def _escape(text: str) -> str:
    return re.sub(r"[][\\.+*?(){}|^$&~-]", r"\\\g<0>", text)
