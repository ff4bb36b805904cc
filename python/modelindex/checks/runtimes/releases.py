"""The releases that modelindex ships facts on. `tools/derive_runtimes.py` writes the data.

Most operators are the same in many releases, so a framework's file holds each under the span of releases that have it.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from importlib.resources import files
from itertools import groupby
from typing import Any

import msgspec

from modelindex.checks.runtimes.facts import (
    FRAMEWORKS,
    Facts,
    Framework,
    LoaderName,
    Runtime,
    loader_names,
    loaders_of,
    series_of,
)


class Span(msgspec.Struct, omit_defaults=True):
    """What the releases from `first` to `last` share."""

    first: str
    last: str
    operators: dict[str, str] = {}
    globals: list[str] = []
    imports: dict[str, bool] = {}
    safe_globals: list[str] = []


_LONG_FIELDS = Span.__struct_fields__[2:]


class Packed(msgspec.Struct):
    """A framework's releases, oldest first, with their long lists moved to `spans`."""

    releases: list[Facts]
    spans: list[Span]


def pack(releases: Sequence[Facts]) -> Packed:
    names = [str(facts.release) for facts in releases]
    spans: dict[tuple[int, int], Span] = {}

    def spans_with(present: list[bool]) -> Iterator[Span]:
        for first, last in _runs(present):
            yield spans.setdefault((first, last), Span(names[first], names[last]))

    for field in _LONG_FIELDS:
        entries = [_entries(getattr(facts, field)) for facts in releases]
        for entry in sorted(set[Any]().union(*entries)):
            for span in spans_with([entry in each for each in entries]):
                _add(getattr(span, field), [entry])
    bare = [msgspec.structs.replace(facts, **dict.fromkeys(_LONG_FIELDS)) for facts in releases]
    return Packed(bare, [spans[key] for key in sorted(spans)])


def unpack(packed: Packed) -> list[Facts]:
    position = {facts.release: index for index, facts in enumerate(packed.releases)}
    whole = [Span("", "") for _ in packed.releases]
    for span in packed.spans:
        for field in _LONG_FIELDS:
            if entries := getattr(span, field):
                for release in whole[position[span.first] : position[span.last] + 1]:
                    _add(getattr(release, field), entries)
    return [
        msgspec.structs.replace(facts, **{field: getattr(release, field) or None for field in _LONG_FIELDS})
        for facts, release in zip(packed.releases, whole, strict=True)
    ]


def _entries(field: Any) -> set[Any]:
    return set(field.items() if isinstance(field, dict) else field or ())


def _add(field: Any, entries: Any) -> None:
    (field.update if isinstance(field, dict) else field.extend)(entries)


@cache
def releases_of(framework: Framework) -> list[Facts]:
    data = files(__package__).joinpath("data", f"{framework}.json").read_bytes()
    return unpack(msgspec.json.decode(data, type=Packed))


@cache
def runtimes_of(loader: LoaderName) -> dict[str, Runtime]:
    """By release series, oldest first."""
    releases = {series_of(str(facts.release)): facts for facts in releases_of(FRAMEWORKS[loader])}
    return {
        series: Runtime(f"{loader}=={series}", loaders_of([facts], [loader]))
        for series, facts in releases.items()
        if loader in loader_names(facts)
    }


def known_runtimes() -> list[Runtime]:
    """Every release that modelindex has facts on, oldest first within each loader."""
    return [runtime for loader in FRAMEWORKS for runtime in runtimes_of(loader).values()]


def name_series(loader: LoaderName, chosen: Sequence[bool]) -> str:
    """`1.6 to 1.10, 2.13`, given a flag for each of the loader's releases."""
    series = list(runtimes_of(loader))
    return ", ".join(series[a] if a == b else f"{series[a]} to {series[b]}" for a, b in _runs(chosen))


def _runs(flags: Sequence[bool]) -> Iterator[tuple[int, int]]:
    for flag, run in groupby(range(len(flags)), key=flags.__getitem__):
        if flag:
            positions = list(run)
            yield positions[0], positions[-1]
