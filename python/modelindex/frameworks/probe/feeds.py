"""The arrays that a model is given."""

import os
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelindex.errors import RefusedError, UsageError
from modelindex.frameworks.probe.values import NamedArray
from modelindex.frameworks.process.signature import Variable
from modelindex.paths import PathLike
from modelindex.schema import Tensor

MOST_ELEMENTS = 1 << 30
_LOD_SUFFIX = ".lod"
_GUESSED_SIZES = (32, 28, 64, 224, 8)


class OpenShapeError(UsageError):
    """An input's shape is not known."""


@dataclass(frozen=True)
class Feed:
    """How to make a model's inputs."""

    values: PathLike | Mapping[str, Any] | None = None
    """`ones`, `random`, `recorded`, an .npz, or arrays by name. By default ones, or a record's or bundle's own."""
    seed: int = 0
    batch_size: int | None = None
    """For each first dimension that is dynamic; 1 by default."""
    shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    dtypes: Mapping[str, str] = field(default_factory=dict)
    """For inputs that declare none, and would be float32."""

    def __post_init__(self) -> None:
        if self.seed < 0 or (self.batch_size is not None and self.batch_size < 1):
            raise UsageError("--batch-size must be 1 or more, and --seed 0 or more")

    @property
    def reshapes(self) -> bool:
        return bool(self.shapes or self.batch_size)

    def by_default(self, values: str) -> "Feed":
        return replace(self, values=values) if self.values is None else self


def make_feeds(inputs: Sequence[Variable], feed: Feed, recorded: Mapping[str, NamedArray]) -> list[NamedArray]:
    """`recorded` are the model's own inputs: they give the shapes and dtypes that nothing else does."""
    require_inputs(feed, inputs)
    if feed.values == "recorded":
        if inputs and not recorded:
            raise UsageError("the model holds no inputs of its own: use --feed ones, random or FILE.npz")
        if feed.reshapes:
            raise UsageError("--shape and --batch-size do not change recorded inputs: use --feed ones or random")
        return [replace(recorded[each.name], operator="input") for each in inputs]
    if feed.values not in (None, "ones", "random"):
        return _given(inputs, feed)
    random = np.random.default_rng(feed.seed) if feed.values == "random" else None
    feeds = []
    for each in inputs:
        example = recorded.get(each.name)
        dtype = feed.dtypes.get(each.name) or each.dtype or (example.dtype if example else "float32")
        shape = _shape(each, feed, example)
        feeds.append(_value(each, dtype, _generate(shape, _numpy_type(dtype), random), feed.batch_size))
    return feeds


def plausible_feeds(
    inputs: Sequence[Variable], feed: Feed, recorded: Mapping[str, NamedArray], tensors: Sequence[Tensor]
) -> Iterator[tuple[list[NamedArray], bool]]:
    """The feeds that were asked for; or where shapes are open, guesses, each with True."""
    try:
        yield make_feeds(inputs, feed, recorded), False
    except OpenShapeError:
        for size, guess, dtype in _guesses(tensors) if any(each.shape is None for each in inputs) else _sizes():
            shapes = {each.name: _filled(each.shape, size) if each.shape is not None else guess for each in inputs}
            dtypes = {each.name: dtype for each in inputs if each.dtype is None and each.name not in feed.shapes}
            guessed = replace(feed, shapes={**shapes, **feed.shapes}, dtypes={**dtypes, **feed.dtypes})
            yield make_feeds(inputs, guessed, {}), True


def refit(feeds: Sequence[NamedArray], inputs: Sequence[Variable]) -> list[NamedArray]:
    """One model's feeds for another's inputs: by name, or else by position."""
    by_name = {value.name: value for value in feeds}
    if all(each.name in by_name for each in inputs):
        feeds = [by_name[each.name] for each in inputs]
    elif len(feeds) != len(inputs):
        raise UsageError(f"the models take different inputs: {', '.join(by_name)}, and {_names(inputs)}")
    return [
        NamedArray(each.name, dtype, value.array.astype(_numpy_type(dtype)), "input", value.lod)
        for value, each in zip(feeds, inputs, strict=True)
        for dtype in [each.dtype or value.dtype]
    ]


def _shape(variable: Variable, feed: Feed, example: NamedArray | None) -> list[int]:
    name, declared = variable.name, variable.shape
    shape = list(feed.shapes[name]) if name in feed.shapes else declared
    if example and shape is None:
        shape = [feed.batch_size, *example.shape[1:]] if feed.batch_size and example.shape else example.shape
    if shape is None:
        raise OpenShapeError(
            f"the model does not declare the shape of {name}: give it, as in --shape {name}=1,3,224,224"
        )
    if declared is not None and len(shape) != len(declared):
        raise UsageError(f"--shape {name}: the input has {len(declared)} dimensions, {declared}")
    if shape and shape[0] < 0:
        shape = [feed.batch_size or 1, *shape[1:]]
    if open_axes := [str(axis) for axis, size in enumerate(shape) if size < 0]:
        template = ",".join(str(size) if size >= 0 else "N" for size in shape)
        raise OpenShapeError(f"dimension {' and '.join(open_axes)} of {name} is open: give --shape {name}={template}")
    if np.prod(shape, dtype=object) > MOST_ELEMENTS:
        raise RefusedError(f"the input {name} would have more than {MOST_ELEMENTS:,} elements: {shape}")
    return shape


def _generate(shape: list[int], dtype: np.dtype[Any], random: np.random.Generator | None) -> NDArray[Any]:
    if random is None:
        return np.ones(shape, dtype)
    # Integers are mostly indexes or masks, and 0 and 1 are valid as either.
    return np.asarray(random.integers(0, 2, shape) if dtype.kind in "biu" else random.standard_normal(shape), dtype)


def _given(inputs: Sequence[Variable], feed: Feed) -> list[NamedArray]:
    arrays = dict(feed.values) if isinstance(feed.values, Mapping) else _read_arrays(os.fspath(feed.values or ""))
    if list(arrays) == [f"arr_{place}" for place in range(len(inputs))]:  # as `numpy.savez` names unnamed arrays
        arrays = {each.name: array for each, array in zip(inputs, arrays.values(), strict=True)}
    if missing := [each for each in inputs if each.name not in arrays]:
        raise UsageError(f"the feed has no array for {_names(missing)}; it has: {', '.join(arrays) or 'none'}")
    feeds = []
    for each in inputs:
        array = np.asarray(arrays[each.name])
        if array.dtype.kind not in "biufc":
            raise UsageError(f"the array {each.name} holds no numbers")
        # A model that declares nothing hardly ever means float64, which is what numpy makes by default.
        dtype = feed.dtypes.get(each.name) or each.dtype or array.dtype.name.replace("float64", "float32")
        with np.errstate(all="ignore"):
            cast = array.astype(_numpy_type(dtype))
        if cast.dtype.kind in "biu" and not np.array_equal(cast, array):
            raise UsageError(f"the input {each.name} is {dtype}, and the array's values are not")
        value = _value(each, dtype, cast, feed.batch_size)
        if each.lod_level and (lengths := arrays.get(each.name + _LOD_SUFFIX)) is not None:
            value.lod = _lod(each, np.asarray(lengths, np.int64).ravel().tolist())
        feeds.append(value)
    return feeds


def _read_arrays(path: str) -> dict[str, Any]:
    try:
        loaded = np.load(path, allow_pickle=False)
        return {"arr_0": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except OSError as error:
        raise UsageError(f"--feed takes ones, random, recorded or an .npz; {path}: {error.strerror or error}") from None
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise UsageError(f"{path} is no .npz of plain arrays: write it with numpy.savez") from None


def _value(variable: Variable, dtype: str, array: NDArray[Any], batch_size: int | None) -> NamedArray:
    """The rows of a sequence input are split evenly into `batch_size` sequences."""
    value = NamedArray(variable.name, dtype, array, "input")
    if variable.lod_level and array.ndim:
        rows, count = len(array), batch_size or 1
        value.lod = _lod(variable, [rows // count + (place < rows % count) for place in range(count)])
    return value


def _lod(variable: Variable, lengths: list[int]) -> list[list[int]]:
    return [[1] * len(lengths)] * (variable.lod_level - 1) + [lengths]


def _numpy_type(dtype: str) -> np.dtype[Any]:
    if dtype.startswith(("bfloat", "float8_")):
        return np.dtype(np.float32)
    if dtype not in np.sctypeDict or np.dtype(dtype).kind not in "biufc" or np.dtype(dtype).name != dtype:
        raise UsageError(f"cannot make an input of the type {dtype}: use names such as float32 and int64")
    return np.dtype(dtype)


def require_inputs(feed: Feed, inputs: Sequence[Variable]) -> None:
    if unknown := [name for name in [*feed.shapes, *feed.dtypes] if all(each.name != name for each in inputs)]:
        raise UsageError(f"the model has no input {unknown[0]}; it has: {_names(inputs) or 'none'}")


def _names(inputs: Sequence[Variable]) -> str:
    return ", ".join(each.name for each in inputs)


def _filled(shape: list[int], size: int) -> list[int]:
    return [*shape[:1], *(size if each < 0 else each for each in shape[1:])]


def _sizes() -> Iterator[tuple[int, list[int], str]]:
    return ((size, [], "float32") for size in _GUESSED_SIZES)


def _guesses(tensors: Sequence[Tensor]) -> Iterator[tuple[int, list[int], str]]:
    """A convolution's weight gives the channels, a linear layer's the features; an embedding takes indexes."""
    weights = [tensor.shape for tensor in tensors if tensor.shape and len(tensor.shape) >= 2]
    shapes: list[list[int]] = []
    for out, features, *kernel in weights[:3]:
        shapes += [[1, features, *[size] * len(kernel)] for size in _GUESSED_SIZES] if kernel else []
        shapes += [] if kernel else [[2, features], [2, out], [2, 8, features], [2, 8, out]]
    for shape in dict.fromkeys(map(tuple, [*shapes, [1, 3, 32, 32], [1, 3, 224, 224], [2, 4], [2, 1]])):
        yield 1, list(shape), "float32"
    yield 1, [1, 8], "int64"
