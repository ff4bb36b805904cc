"""A policy's path globs, as SQL conditions. They read as in `.gitignore`, and one that names a folder covers it all."""

import os
import posixpath
import re

from modelindex.warehouse.engine import literal

_TOKEN = re.compile(r"(?<![^/])\*\*/|\*\*|[*?{,}]|\[[!^]?[^]/]+\]|\\[][*?{},]|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_BELOW = "(?:!?/|$)"
"""The path itself, or what is in that folder or archive."""


def matches(glob: str, folder: str) -> str:
    """A condition on `path`, for a glob from a policy file in that folder."""
    glob = glob.strip().rstrip("/") or "/**"
    if glob.startswith("~"):
        glob = os.path.expanduser(glob)  # noqa: PTH111 (a glob is no Path)
    if "://" in glob:
        return _condition("path", f"^{_regex(glob)}")
    first, normal = glob.partition("/")[0], posixpath.normpath(glob)
    if not first:
        return _condition("path", f"^{_regex(normal)}")
    if first in (".", ".."):
        parts = [] if normal == "." else normal.split("/")
        base = posixpath.normpath(posixpath.join(folder, *(part for part in parts if part == ".."))).rstrip("/")
        return _condition("path", f"^{_escape(base)}{''.join(f'/{_regex(p)}' for p in parts if p != '..')}")
    # The folders above a checkout must not decide what matches inside it.
    inside = literal(folder.rstrip("/") + "/")
    below = f"if(starts_with(path, {inside}), path[length({inside}):], path)"
    return f"({_condition('path', '/' + _regex(normal))} AND {_condition(below, '/' + _regex(normal))})"


def _condition(text: str, regex: str) -> str:
    return f"regexp_matches({text}, {literal(f'(?s){regex}{_BELOW}')})"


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
    return re.sub(r"[][\\.+*?(){}|^$-]", r"\\\g<0>", text)
