"""A program's stored values, read from the files of each layout and held against what the program declares."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from modelindex._native import Source
from modelindex.errors import DamagedError, FormatError
from modelindex.formats import scan as scanner
from modelindex.formats.paddle.ir import Program, Variable
from modelindex.formats.paddle.stream import check_fit, read_stream
from modelindex.stubs import Array
from modelindex.text import some

Layout = Literal["combined", "separate", "pickles", "embedded", "none", "absent"]
_SPLIT_ARRAYS = "UnpackBigParamInfor@@"


@dataclass
class Weights:
    layout: Layout
    arrays: dict[str, Array] = field(default_factory=dict)
    streams: list[Source] = field(default_factory=list)
    """The tensor streams that, end to end, are the combined parameters."""
    optimizer_state: set[str] = field(default_factory=set)


def read_combined(program: Program, files: dict[str, Source]) -> Weights:
    ((name, source),) = files.items()
    variables = [program.parameters[key] for key in sorted(program.parameters)]
    return Weights("combined", read_stream(source, name, program, variables), [source])


def read_shared(program: Program, others: dict[str, Variable], name: str, source: Source) -> Weights:
    """A combined file that also holds the variables of other programs."""
    variables = others | program.parameters
    arrays = read_stream(source, name, program, [variables[key] for key in sorted(variables)])
    return Weights("combined", {key: array for key, array in arrays.items() if key in program.parameters})


def read_separate(program: Program, files: dict[str, Source]) -> Weights:
    if missing := sorted(program.parameters.keys() - files):
        raise DamagedError(
            f"variable files are missing, {len(missing)} of {len(program.parameters)}: {some(missing)}",
            kind="missing-companion",
        )
    weights = Weights("separate")
    for name in sorted(files):
        weights.arrays |= read_stream(files[name], f"the variable file {name}", program, [program.parameters[name]])
        weights.streams.append(files[name])
    return weights


def read_pickles(program: Program, files: dict[str, Source]) -> Weights:
    """The `.pdparams` and `.pdopt` of `paddle.static.save`."""
    weights = Weights("pickles")
    for name, source in files.items():
        for key, array in _pickled_arrays(source, name).items():
            if key in program.parameters:
                check_fit(program, program.parameters[key], array, name)
                weights.arrays[key] = array
                if name.endswith(".pdopt"):
                    weights.optimizer_state.add(key)
    if missing := sorted(program.parameters.keys() - weights.arrays):
        lost = [suffix for suffix in (".pdparams", ".pdopt") if not any(name.endswith(suffix) for name in files)]
        cause = f"the {lost[0]} file is missing" if lost else "the checkpoint does not fit the program"
        raise DamagedError(
            f"{cause}: {len(missing)} variables ({some(missing)}) are not in {' or '.join(files)}",
            kind="missing-companion" if lost else "wrong-companion",
        )
    return weights


def _pickled_arrays(source: Source, name: str) -> dict[str, Array]:
    try:
        state = scanner.load(source)
    except (DamagedError, FormatError) as error:
        raise DamagedError(f"{name} cannot be read: {error}") from None
    if not isinstance(state, dict):
        raise DamagedError(f"{name} holds no dict of arrays")
    arrays = {key: _with_paddle_dtype(value) for key, value in state.items() if isinstance(value, Array)}
    try:
        arrays |= {key: _join(split, arrays) for key, split in state.get(_SPLIT_ARRAYS, {}).items()}
    except (AttributeError, LookupError, TypeError, ValueError):
        raise DamagedError(f"{name} lacks a part of an array that was stored in pieces") from None
    return arrays


def _with_paddle_dtype(array: Array) -> Array:
    return replace(array, dtype="bfloat16") if array.dtype == "uint16" else array


def _join(split: Any, arrays: dict[str, Array]) -> Array:
    """Below pickle protocol 4, Paddle stores an array of over 1 GiB as flat slices."""
    slices = [arrays[name] for name in split["slices"]]
    parts = [part.data for part in slices if part.data is not None]

    def read(offset: int, size: int) -> bytes:
        return b"".join(part.read_values() for part in parts)[offset : offset + size]

    data = Source.from_callback(sum(part.size for part in parts), read)
    return Array("ndarray", slices[0].dtype, tuple(map(int, split["OriginShape"])), data=data)
