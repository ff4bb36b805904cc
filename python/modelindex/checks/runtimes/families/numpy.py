"""numpy, which a pickle or checkpoint with arrays imports."""

from collections.abc import Iterator

from modelindex.checks.runtimes import pickles
from modelindex.checks.runtimes.facts import Loader
from modelindex.checks.runtimes.judge import Feature, Gap, Judge, Need, judge_feature

LOADERS = ("numpy",)
NEEDS = pickles.NEEDS

_SAVE_AGAIN = "save it again with the numpy that will load it"
_CONSTRUCTOR = "numpy.random._pickle.__{}_ctor".format
_BIT_GENERATORS = tuple(f"numpy.random._{name}." for name in ("mt19937", "pcg64", "philox", "sfc64"))
FEATURES = {
    "bit_generator_class": Feature("random-state", "it holds a random generator as numpy 2 writes them", _SAVE_AGAIN),
    "bit_generator_argument": Feature(
        "random-state", "it holds a random generator as numpy writes them from 1.24", _SAVE_AGAIN
    ),
}


def _pickle(need: Need, loader: Loader) -> Iterator[Gap]:
    pickled, call = pickles.read_need(need, loader)
    names = pickled.imports
    # scikit-learn's names are its own loader's to judge, and a checkpoint's are torch's.
    is_alone = pickled.format == "pickle" and not any(name.startswith("sklearn.") for name in names)
    asked = [name for name in names if is_alone or name.startswith("numpy.")]
    yield from pickles.judge_imports(asked, loader, call, lambda name: name.startswith("numpy.") or None, _SAVE_AGAIN)
    if _CONSTRUCTOR("bit_generator") in names:
        if any(name.startswith(_BIT_GENERATORS) for name in names):
            yield from judge_feature(FEATURES, need._replace(subject="bit_generator_class"), loader)
        elif _CONSTRUCTOR("randomstate") in names or _CONSTRUCTOR("generator") in names:
            yield from judge_feature(FEATURES, need._replace(subject="bit_generator_argument"), loader)
    if is_alone and "python2_array" in pickled.traits:
        yield pickles.PYTHON_2


JUDGES: dict[str, Judge] = {"pickle": _pickle}
