"""Whether a loader meets one need of a model, and what to say when it does not."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from modelindex.checks.runtimes.facts import ANY_ARGUMENTS, Loader, series_of, without_overload
from modelindex.checks.runtimes.features import EXPORT_AGAIN, FEATURES, NEVER_LOADED, RESAVE_LITE
from modelindex.checks.runtimes.releases import name_series, releases_of, runtimes_of

_BACKPORT = "from torch.jit.mobile import _backport_for_mobile; _backport_for_mobile"
_LOWEST_BACKPORT = 4
_BUILT_IN_SPACES = ("aten::", "prim::", "quantized::", "executorch_prim::")
_COMPILER_FUNCTIONS = ("aten::list_with_default", "prim::shape")  # operators until 1.5, built into the compiler since
_NAMES_OF_FEATURES = {"prepacked": ("prepacked::", "xnnpack."), "pir": ("pd_op.",)}
_DESCRIBE_BUILD = "if your build has it, say so in a runtime file (`modelindex runtime --help`)"
_LOAD_LIBRARY = f"load the library that registers it before the model; {_DESCRIBE_BUILD}"


class Need(NamedTuple):
    """A row of `sql/needs.sql`, without its model."""

    kind: str
    subject: str
    amount: int


class Gap(NamedTuple):
    reason: str
    subject: str
    found: str
    limit: str
    """What the runtime has instead, worded to follow its name."""
    remedy: str
    loads: bool = False


def gaps(need: Need, loader: Loader) -> list[Gap]:
    return list(_JUDGES[need.kind](need, loader))


def fix_for(need: Need, gap: Gap, loader: Loader) -> str:
    """The remedy, and the releases that need none: later ones if there are any, as earlier ones have other limits."""
    if gap.reason == "not-selected":
        return gap.remedy
    releases = runtimes_of(loader.name)
    able = [not gaps(need, runtime.loaders[0]) for runtime in releases.values()]
    series = series_of(loader.facts.release or "")
    own = list(releases).index(series) if series in releases else -1
    later = [flag and position > own for position, flag in enumerate(able)]
    named = name_series(loader.name, later if any(later) else able)
    return f"{gap.remedy}; or use a release that has no such limit: {loader.name} {named}" if named else gap.remedy


def _version(need: Need, loader: Loader) -> Iterator[Gap]:
    low, high = loader.facts.versions.get(need.subject, (need.amount, need.amount))
    if low <= need.amount <= high:
        return
    remedy = EXPORT_AGAIN
    if need.subject == "bytecode" and need.amount < low:
        remedy = f"save it again with `{RESAVE_LITE}` in the release that will load it"
    elif need.subject == "bytecode" and high >= _LOWEST_BACKPORT:
        remedy = f"in the torch that wrote it, run `{_BACKPORT}(IN, OUT, {high})`"
    label = need.subject.replace("_", " ")
    limit = f"reads only {low}" if low == high else f"reads {low} to {high}"
    reason = f"{need.subject.replace('_', '-')}-version"
    yield Gap(reason, str(need.amount), f"its {label} version is {need.amount}", limit, remedy)


def _feature(need: Need, loader: Loader) -> Iterator[Gap]:
    if feature := NEVER_LOADED.get(need.subject):
        yield Gap(feature.reason, need.subject, feature.found, "cannot load that", feature.remedy)
    elif not loader.facts.features.get(need.subject, True):
        feature = FEATURES[need.subject]
        yield Gap(feature.reason, need.subject, feature.found, "cannot load that", feature.remedy)


def _operator(need: Need, loader: Loader) -> Iterator[Gap]:
    """An operator that the file names exactly, with its overload."""
    name, known = need.subject, loader.facts.operators
    if loader.selection:
        if not loader.selection.keeps(name):
            remedy = "add it to the operator list and build the runtime again"
            yield Gap("not-selected", name, f"it calls {name}", "leaves that operator out", remedy)
            return
        if not name.startswith(_BUILT_IN_SPACES):
            return  # the app links it from a library of its own
    if known is None or _is_spared(name, loader):
        return
    if name not in known:
        yield _missing_operator(name, loader)
    elif name != "prim::RaiseException":  # it raises either way
        # Bytecode is not checked when it is loaded, so the model fails only if it reaches the call.
        yield from (gap._replace(loads=True) for gap in _arguments(name, need.amount, [], [known[name]]))


def _call(need: Need, loader: Loader) -> Iterator[Gap]:
    """`aten::zeros(4,dtype,device)`: a name in source code, its count of arguments, and those passed by keyword."""
    name, _, rest = need.subject.partition("(")
    if loader.facts.operators is None or name in _COMPILER_FUNCTIONS or _is_spared(name, loader):
        return
    count, *keywords = rest.removesuffix(")").split(",")
    if overloads := loader.facts.overloads.get(without_overload(name)):
        yield from _arguments(name, int(count) if count.isdecimal() else 0, keywords, overloads)
    else:
        yield _missing_operator(name, loader)


def _missing_operator(name: str, loader: Loader) -> Gap:
    built_in = name.startswith(_BUILT_IN_SPACES)
    if loader.name == "executorch":
        way = "export the model with it decomposed or delegated" if built_in else "link the kernel library that has it"
        remedy = f"{way}; {_DESCRIBE_BUILD}"
    else:
        remedy = EXPORT_AGAIN if built_in or loader.name == "paddle" else _LOAD_LIBRARY
    return Gap("operator", name, f"it calls {name}", "has no such operator", remedy)


def _arguments(name: str, count: int, keywords: list[str], overloads: list[str]) -> Iterator[Gap]:
    taken = [overload.split() for overload in overloads]
    if any(ANY_ARGUMENTS in names for names in taken):
        return
    if unknown := [keyword for keyword in keywords if not any(keyword in names for names in taken)]:
        yield Gap("arguments", name, f"it passes `{unknown[0]}` to {name}", "has no such argument", EXPORT_AGAIN)
    elif count > (most := max(map(len, taken))):
        yield Gap("arguments", name, f"it passes {count} arguments to {name}", f"takes at most {most}", EXPORT_AGAIN)


def _is_spared(name: str, loader: Loader) -> bool:
    """Whether an operator or class goes unjudged, although the facts may not list it."""
    for feature, prefixes in _NAMES_OF_FEATURES.items():
        if name.startswith(prefixes):
            return not loader.facts.features.get(feature, True)  # that is one refusal, not one for each name
    return name.startswith(("cuda::", "cuda."))  # a release has these in its CUDA builds only


def _class(need: Need, loader: Loader) -> Iterator[Gap]:
    name, known = need.subject, loader.facts.classes
    kept = loader.selection.classes if loader.selection else None
    found = f"it holds an object of the custom class {name}"
    if kept is not None and name.rpartition(".")[2] not in kept:
        remedy = "add it to `custom_classes` and build the runtime again"
        yield Gap("not-selected", name, found, "leaves that class out", remedy)
    elif kept is None and known is not None and name not in known and not _is_spared(name, loader):
        yield Gap("class", name, found, "has no such class", _LOAD_LIBRARY)


def _backend(need: Need, loader: Loader) -> Iterator[Gap]:
    name, known = need.subject, loader.facts.backends
    if known is not None and name not in known:
        remedy = f"lower the model for another backend, or link this one; {_DESCRIBE_BUILD}"
        yield Gap("backend", name, f"it is delegated to {name}", f"has only {', '.join(known) or 'kernels'}", remedy)


def _xnnpack_node(need: Need, loader: Loader) -> Iterator[Gap]:
    name, known = need.subject, loader.facts.xnnpack_nodes
    if known is not None and name not in known:
        yield Gap("operator", name, f"its XNNPACK delegate runs {name}", "has no such node", EXPORT_AGAIN)


def _global(need: Need, loader: Loader) -> Iterator[Gap]:
    name = need.subject
    described = loader.facts.globals is not None and name.rpartition(".")[0] in _described_modules()
    if described and name not in loader.facts.global_names:
        remedy = "load it in the release that wrote it, and save a state dict of ordinary tensors"
        yield Gap("import", name, f"its pickle imports {name}", "has no such name", remedy)


@cache
def _described_modules() -> frozenset[str]:
    names = frozenset[str]().union(*(facts.global_names for facts in releases_of("torch")))
    return frozenset(name.rpartition(".")[0] for name in names)


def _data(need: Need, loader: Loader) -> Iterator[Gap]:
    found = f"no .ptd file beside it holds {need.amount} of its external weights (first: {need.subject})"
    remedy = "put the .ptd that was exported with it in the same folder, or export the two again"
    yield Gap("missing-data", "ptd", found, "cannot run it without them", remedy)


_JUDGES: dict[str, Callable[[Need, Loader], Iterator[Gap]]] = {
    "version": _version,
    "feature": _feature,
    "operator": _operator,
    "call": _call,
    "class": _class,
    "backend": _backend,
    "xnnpack_node": _xnnpack_node,
    "global": _global,
    "data": _data,
}
