"""Questions that validation and publishing scripts ask of a PyTorch file.

A damaged file raises DamagedError rather than answer no.
"""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from modelindex._native import Pickles
from modelindex.errors import FormatError, UsageError
from modelindex.inspection.reading import read_file
from modelindex.schema import Artifact
from modelindex.storage import Target, open_model
from modelindex.text import some

_LITE = ("torch_lite", "torch_lite_flatbuffer")


def read_bytecode_version(target: Target) -> int:
    """Of a lite model; 3 for one from torch 1.6, which wrote no number. FormatError if the file has no bytecode."""
    model = _sound_model(target)
    if model.bytecode_version is None:
        raise FormatError(f"{model.path} has no bytecode: it is {model.format or 'no model'}, not a lite model")
    return model.bytecode_version


def is_lite_module(target: Target) -> bool:
    """Whether it has bytecode for the lite interpreter, as a zip or a flatbuffer."""
    return _sound_model(target).format in _LITE


def is_script_module(target: Target) -> bool:
    """Whether it is a TorchScript module. A lite model is one too."""
    return _sound_model(target).format in ("torchscript", *_LITE)


def is_mobile_optimized(target: Target) -> bool:
    """Whether the root module carries the tag that `optimize_for_mobile` sets."""
    return _sound_model(target).mobile_optimized is True


def read_pickle(target: Target, member: str | None = None) -> object:
    """What a pickle holds, as plain containers and the inert stand-ins of `modelindex.stubs`.

    By default that is the saved object; `member` is a glob for another pickle of the file, such as `*/bytecode.pkl`.
    """
    file = open_model(target)
    pickles = Pickles.check(file.source, file.name) or Pickles(file.source)
    names = [pickles.main] if member is None and pickles.main else select_pickles(pickles, member)
    if len(names) > 1:
        raise UsageError(f"{len(names)} pickles match; name one of them: {some(names, 6)}")
    return pickles.load(names[0])


def select_pickles(pickles: Pickles, pattern: str | None) -> list[str]:
    """The names that a glob matches, with or without the zip's top folder. With no glob, all but the debug records."""
    if not pickles.names and not pickles.members():
        raise FormatError("the file holds no pickle")
    if pattern is None:
        names = [name for name in pickles.names if not name.endswith(".debug_pkl")]
    else:
        # Any member can be asked for, but `*` should not pick up the weights.
        names = list(_matching(pickles.names, pattern)) or list(_matching(pickles.members(), pattern))
    if not names:
        likeliest = sorted(pickles.names, key=lambda name: name.endswith(".debug_pkl"))
        known = f"its pickles are {some(likeliest, 6)}" if likeliest else "it holds no pickle"
        raise FormatError(f"no member matches {pattern or '*.pkl'}; {known}")
    return names


def _matching(names: list[str], pattern: str) -> Iterator[str]:
    for name in names:
        if pattern == name or fnmatchcase(name, pattern) or fnmatchcase(name.partition("/")[2], pattern):
            yield name


def _sound_model(target: Target) -> Artifact:
    file = open_model(target)
    model = read_file(file).model or Artifact()
    model.path = file.name or "the data"
    if fault := model.fault(model.path):
        raise fault
    return model
