"""A module for each family of loaders: what its models need, and whether a release meets each need."""

import pkgutil
from functools import lru_cache
from importlib import import_module
from typing import Protocol

from modelindex.checks.runtimes.facts import Loader, series_of
from modelindex.checks.runtimes.judge import DESCRIBE_BUILD, Gap, Judge, Need, condition
from modelindex.checks.runtimes.releases import name_series, runtimes_of


class Family(Protocol):
    """What each module defines."""

    LOADERS: tuple[str, ...]
    NEEDS: str
    """SQL over the tables of `sql/needs.sql` that gives entry, loader, format, kind, subject and amount."""
    JUDGES: dict[str, Judge]
    """By kind."""


_MODULES: list[Family] = [import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
FAMILIES = {loader: family for family in _MODULES for loader in family.LOADERS}
_NOT_THE_RELEASES_DOING = ("not-selected", "condition", "device", "weights-only", "weights-only-opcode")
_WHOLE_BUILD = "if the app's library is a whole build of its release"
_NOT_IN_LIBRARIES = {
    "executorch": "if the app's ExecuTorch is recent enough and keeps those dtypes, which its library does not say",
    "litert": "if the app's LiteRT has those versions of the operators, which its library does not say",
    **dict.fromkeys(("onnxruntime", "torch", "torch-lite"), _WHOLE_BUILD),
}


def gaps(need: Need, loader: Loader) -> list[Gap]:
    found = list(FAMILIES[loader.name].JUDGES[need.kind](need, loader))
    if not loader.is_packed:
        return found
    if loader.name != "executorch":  # only its libraries name all that is registered
        found = [condition(f"if the app registers {it.subject}") if DESCRIBE_BUILD in it.remedy else it for it in found]
    return [*found, condition(_NOT_IN_LIBRARIES[loader.name])]


@lru_cache(1024)
def _able(need: Need, loader: str) -> list[bool]:
    found = (gaps(need, runtime.loaders[0]) for runtime in runtimes_of(loader).values())
    return [all(gap.reason == "condition" for gap in each) for each in found]


def fix_for(need: Need, gap: Gap, loader: Loader) -> str:
    """The remedy, and the releases that need none: later ones if there are any, as earlier ones have other limits."""
    if gap.reason in _NOT_THE_RELEASES_DOING:
        return gap.remedy
    releases, able = runtimes_of(loader.name), _able(need, loader.name)
    series = series_of(loader.facts.release or "")
    own = list(releases).index(series) if series in releases else -1
    later = [flag and position > own for position, flag in enumerate(able)]
    named = name_series(loader.name, later if any(later) else able)
    return f"{gap.remedy}; or use a release that has no such limit: {loader.name} {named}" if named else gap.remedy
