"""What all loaders of pickles share: the names that a pickle imports must be there."""

import re
import sys
from collections.abc import Callable, Iterator
from functools import lru_cache

import msgspec

from modelindex.checks.imports import as_in_python_3
from modelindex.checks.runtimes.facts import Facts, Loader
from modelindex.checks.runtimes.judge import Gap, Need, condition
from modelindex.checks.runtimes.load_calls import LoadCall, merged

NEEDS = "SELECT entry, loader, format, 'pickle', pickle, 0 FROM unpickled"
PYTHON_2 = Gap(
    "encoding",
    "python2_array",
    "Python 2 wrote its numpy arrays as strings",
    "cannot decode them",
    'pass `encoding="latin1"` to the call that loads it',
)
_PATH = re.compile(r"pathlib\.(?:_local\.)?(Windows|Posix)Path")


class Pickled(msgspec.Struct):
    """A row of `unpickled` in sql/needs.sql. A remedy names all that a model lacks, so the model is one need."""

    format: str
    imports: list[str]
    opcodes: list[int]
    traits: list[str]
    layout: str | None
    calls: str

    def named(self, kind: str) -> list[str]:
        """`float64` for the trait `dtype:float64`."""
        return [trait.partition(":")[2] for trait in self.traits if trait.startswith(f"{kind}:")]


def read_need(need: Need, loader: Loader) -> tuple[Pickled, LoadCall]:
    pickled = _decoded(need.subject)
    return pickled, merged(pickled.calls, [loader.call])


@lru_cache(1024)
def _decoded(subject: str) -> Pickled:
    pickled = msgspec.json.decode(subject, type=Pickled)
    pickled.imports = list(dict.fromkeys(map(as_in_python_3, pickled.imports)))
    return pickled


def prefixes(name: str) -> Iterator[str]:
    """`a.b.C`, `a.b` and `a`."""
    while name:
        yield name
        name = name.rpartition(".")[0]


def is_importable(name: str, facts: Facts) -> bool | None:
    known = facts.imports or {}
    keys = (name, *(f"{module}." for module in prefixes(name.rpartition(".")[0])))
    return next((known[key] for key in keys if key in known), None)


def judge_imports(
    names: list[str], loader: Loader, call: LoadCall, has: Callable[[str], bool | None], remedy: str
) -> Iterator[Gap]:
    """`has` answers for the names of the loader's own framework, and gives None for all others."""
    packages = set()
    for name in names:
        package, found = name.partition(".")[0], f"its pickle imports {name}"
        dumped = is_importable(name, loader.facts)
        if package == "__main__":
            if not call.allows(name):
                way = "define it in the program that loads the model, and list it under `safe-globals` in the policy"
                yield Gap("main", name, found, "lacks the script that saved the model", way)
        elif (path := _PATH.fullmatch(name)) and (path[1] == "Windows") != loader.facts.features.get("windows", False):
            way = f"first set `pathlib.{path[1]}Path = pathlib.Pure{path[1]}Path`, or save its paths as strings"
            yield Gap("path", name, found, "runs on a system that cannot make such a path", way)
        elif dumped is False or (dumped is None and has(name) is False):
            way = f"install the release of {package} that wrote it" if has(name) is None else remedy
            yield Gap("import", name, found, "has no such name", way)
        elif dumped is None and has(name) is None and package not in sys.stdlib_module_names and not call.allows(name):
            packages.add(package)
    if packages:
        yield condition(f"if {', '.join(sorted(packages))} can be imported")
