"""Needs and gaps, and the judges that several families share."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from modelindex.checks.runtimes.facts import ANY_ARGUMENTS, Loader

EXPORT_AGAIN = "export the model again with the release that will load it"
_BUILT_IN_SPACES = ("aten::", "prim::", "quantized::", "executorch_prim::")
_NAMES_OF_FEATURES = {"prepacked": ("prepacked::", "xnnpack."), "pir": ("pd_op.",)}
DESCRIBE_BUILD = "if your build has it, say so in a runtime file (`modelindex runtime --help`)"
LOAD_LIBRARY = f"load the library that registers it before the model; {DESCRIBE_BUILD}"


class Need(NamedTuple):
    """A row of a family's `NEEDS`, without its model."""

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


class Feature(NamedTuple):
    """What a model may need beyond versions and operators: how a refusal names it, and how to do without it."""

    reason: str
    found: str
    remedy: str
    ever_loads: bool = True
    limit: str = "cannot load that"


Judge = Callable[[Need, Loader], Iterator[Gap]]


def condition(text: str) -> Gap:
    """What a verdict of "loads" rests on, worded to follow that word."""
    return Gap("condition", text, text, "", "", loads=True)


def judge_version(need: Need, loader: Loader, remedy: str = EXPORT_AGAIN, label: str = "") -> Iterator[Gap]:
    low, high = loader.facts.versions.get(need.subject, (need.amount, need.amount))
    if not low <= need.amount <= high:
        found = f"its {label or need.subject.replace('_', ' ')} version is {need.amount}"
        limit = f"reads only {low}" if low == high else f"reads {low} to {high}"
        yield Gap(f"{need.subject.replace('_', '-')}-version", str(need.amount), found, limit, remedy)


def judge_feature(features: Mapping[str, Feature], need: Need, loader: Loader) -> Iterator[Gap]:
    feature = features.get(need.subject)
    if feature and not loader.facts.features.get(need.subject, feature.ever_loads):
        yield Gap(feature.reason, need.subject, feature.found, feature.limit, feature.remedy)


def judge_operator(need: Need, loader: Loader) -> Iterator[Gap]:
    """An operator that the file names exactly, with its overload."""
    name, known = need.subject, loader.facts.operators
    if loader.selection:
        if not loader.selection.keeps(name):
            remedy = "add it to the operator list and build the runtime again"
            yield Gap("not-selected", name, f"it calls {name}", "leaves that operator out", remedy)
            return
        if loader.selection.by_dtype:
            yield condition("if the selective build keeps its kernels for the model's dtypes")
        if not name.startswith(_BUILT_IN_SPACES):
            return  # the app links it from a library of its own
    if known is None or is_spared(name, loader):
        return
    if name not in known:
        yield missing_operator(name, loader)
    elif name != "prim::RaiseException":  # it raises either way
        # Bytecode is not checked when it is loaded, so the model fails only if it reaches the call.
        yield from (gap._replace(loads=True) for gap in judge_arguments(name, need.amount, [], [known[name]]))


def missing_operator(name: str, loader: Loader) -> Gap:
    built_in = name.startswith(_BUILT_IN_SPACES)
    if loader.name == "executorch":
        way = "export the model with it decomposed or delegated" if built_in else "link the kernel library that has it"
        remedy = f"{way}; or build the app's library with it" if loader.is_packed else f"{way}; {DESCRIBE_BUILD}"
    else:
        remedy = EXPORT_AGAIN if built_in or loader.name == "paddle" else LOAD_LIBRARY
    return Gap("operator", name, f"it calls {name}", "has no such operator", remedy)


def judge_arguments(name: str, count: int, keywords: list[str], overloads: list[str]) -> Iterator[Gap]:
    taken = [overload.split() for overload in overloads]
    if any(ANY_ARGUMENTS in names for names in taken):
        return
    if unknown := [keyword for keyword in keywords if not any(keyword in names for names in taken)]:
        yield Gap("arguments", name, f"it passes `{unknown[0]}` to {name}", "has no such argument", EXPORT_AGAIN)
    elif count > (most := max(map(len, taken))):
        yield Gap("arguments", name, f"it passes {count} arguments to {name}", f"takes at most {most}", EXPORT_AGAIN)


def is_spared(name: str, loader: Loader) -> bool:
    """Whether an operator or class goes unjudged, although the facts may not list it."""
    for feature, prefixes in _NAMES_OF_FEATURES.items():
        if name.startswith(prefixes):
            return not loader.facts.features.get(feature, True)  # that is one refusal, not one for each name
    return name.startswith(("cuda::", "cuda."))  # a release has these in its CUDA builds only
