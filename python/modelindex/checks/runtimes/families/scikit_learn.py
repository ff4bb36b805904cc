"""scikit-learn, whose pickles name its private modules and hold its trees as they lie in memory."""

from collections.abc import Iterator
from functools import partial

from modelindex.checks.runtimes import pickles
from modelindex.checks.runtimes.facts import Facts, Loader, series_of
from modelindex.checks.runtimes.judge import Gap, Judge, Need, condition

LOADERS = ("scikit-learn",)
NEEDS = f"""{pickles.NEEDS}
UNION ALL
SELECT entry, loader, format, 'writer', producer_version, 0 FROM facts
"""

_FIT_AGAIN = "fit it again with the release that will load it, or convert it to ONNX with the one that wrote it"
_OWN = ("sklearn.", "_loss.")  # some releases compile their losses under this name
_REQUIRED = ("numpy.", "scipy.", "joblib.")


def _pickle(need: Need, loader: Loader) -> Iterator[Gap]:
    pickled, call = pickles.read_need(need, loader)
    yield from pickles.judge_imports(pickled.imports, loader, call, partial(_has, loader.facts), _FIT_AGAIN)
    own, _ = loader.facts.versions.get("tree_node_bytes", (None, None))
    for size in pickled.named("tree_node_bytes"):
        if own and size != str(own):
            yield Gap("tree-layout", size, f"its trees have nodes of {size} bytes", f"takes {own}", _FIT_AGAIN)
    if "python2_array" in pickled.traits:
        yield pickles.PYTHON_2


def _has(facts: Facts, name: str) -> bool | None:
    if name.startswith(_OWN):
        return not facts.global_names.isdisjoint(pickles.prefixes(name))
    return name.startswith(_REQUIRED) or None


def _writer(need: Need, loader: Loader) -> Iterator[Gap]:
    if series_of(need.subject) != series_of(loader.facts.release or need.subject):
        yield condition("with a warning that another release was the writer, so `predict` may fail")


JUDGES: dict[str, Judge] = {"pickle": _pickle, "writer": _writer}
