"""How each root is crawled. The warehouse remembers it, and a root inherits from the roots above it."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from modelindex import globs
from modelindex._native import Listing
from modelindex.paths import spell

Stored = dict[str, dict[str, Any]]
Resolved = tuple[list[str], bool | None, bool, bool]
"""The expressions to exclude, and whether to follow links, to take checksums and to enter all folders."""


class RootOptions(Struct, omit_defaults=True):
    """None leaves a choice open."""

    exclude: list[str] = []
    follow_links: bool | None = None
    checksum: bool | None = None
    enter_all: bool | None = None

    def __or__(self, later: "RootOptions") -> "RootOptions":
        return RootOptions(
            list(dict.fromkeys(self.exclude + later.exclude)),
            self.follow_links if later.follow_links is None else later.follow_links,
            self.checksum if later.checksum is None else later.checksum,
            self.enter_all if later.enter_all is None else later.enter_all,
        )


def decode(stored: Stored) -> dict[str, RootOptions]:
    return msgspec.convert(stored, dict[str, RootOptions])


def apply(
    stored: Stored, roots: list[str], given: RootOptions, defaults: RootOptions, reset: bool
) -> tuple[Stored, dict[str, Resolved]]:
    """What to remember from now on, and what holds in this crawl."""
    known = decode(stored)
    for root in roots:
        if reset:
            known.pop(root, None)
        own = known.get(root, RootOptions()) | given | RootOptions(list(_from_working_folder(given.exclude, root)))
        # A root that another one excludes is remembered as such, or that one's crawls would remove its models.
        is_excluded = any(re.match(regex, root) for regex in _inherited(root, known, defaults))
        if own != RootOptions() or is_excluded or Listing.is_in_clutter(root):
            known[root] = own
    resolved = {root: _resolve(root, known, defaults) for root in {*known, *roots}}
    for root in roots if reset else ():  # what was found through links goes
        exclude, follow_links, checksum, enter_all = resolved[root]
        resolved[root] = exclude, bool(follow_links), checksum, enter_all
    return msgspec.to_builtins(known), resolved


def _resolve(root: str, known: Mapping[str, RootOptions], defaults: RootOptions) -> Resolved:
    merged = defaults
    for place in (*_above(root), root):
        merged |= known.get(place, RootOptions())
    exclude = [regex for regex in _inherited(root, known, defaults) if not re.match(regex, root)]
    exclude += [globs.regex(glob, root, root) for glob in known.get(root, RootOptions()).exclude]
    return exclude, merged.follow_links, bool(merged.checksum), bool(merged.enter_all)


def _inherited(root: str, known: Mapping[str, RootOptions], defaults: RootOptions) -> Iterator[str]:
    yield from (globs.regex(glob, root, root) for glob in defaults.exclude)
    for place in _above(root):
        yield from (globs.regex(glob, place, place) for glob in known.get(place, RootOptions()).exclude)


def _above(root: str) -> list[str]:
    """Outermost first."""
    return [root[: slash.start() or 1] for slash in re.finditer("/(?=.)", root)]


def _from_working_folder(exclude: list[str], root: str) -> Iterator[str]:
    """`crawl models --exclude models/old` names a path as the shell completes it, and as `check` prints it."""
    inside = globs.anchored(".", root).rstrip("/") + "/"
    for glob in exclude:
        folder = spell(Path.cwd())
        absolute = globs.anchored(f"./{glob}", folder).removesuffix("/**")
        if not glob.startswith("/") and absolute.startswith(inside) and not f"{folder}/".startswith(root + "/"):
            yield absolute
