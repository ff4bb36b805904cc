"""Which files make a model. A program never names its weights, so they are found by convention, then by content."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile

from modelindex._native import Source
from modelindex.errors import DamagedError, UnreadableError, UsageError
from modelindex.formats import scan as scanner
from modelindex.formats.paddle.ir import Parser, Program, Variable
from modelindex.formats.paddle.stream import starts_as_stream
from modelindex.formats.paddle.weights import (
    Layout,
    Weights,
    read_combined,
    read_pickles,
    read_separate,
    read_shared,
)
from modelindex.storage import open_folder
from modelindex.storage.folder import Folder, ModelFile
from modelindex.text import some

PROGRAM_FORMATS = ("paddle_program", "paddle_pir", "paddle_lite")
_PROGRAM_SUFFIXES = (".pdmodel", ".json")
_ALL_SUFFIXES = (*_PROGRAM_SUFFIXES, ".nb")
_FLUID_PROGRAMS, _FLUID_PARAMS = ("__model__", "model"), ("__params__", "params")
_READERS = {"combined": read_combined, "separate": read_separate, "pickles": read_pickles}
_MOST_FREE_NAMES = 256
_REACH = 16
"""A search by content opens this many names on each side of the program's, and this many that speak of weights."""


@dataclass
class Found:
    """Files that were tried as a program's weights."""

    weights: Weights
    files: list[str] = field(default_factory=list)
    fault: DamagedError | None = None
    inferred: bool = False
    """Found by content, under a name that follows no convention."""
    is_program_only: bool = False


def find_program(path: str, folder: Folder | None) -> str | None:
    """The program that a path stands for, as a folder or else as a prefix. Both are spelled as in the tables."""
    place, programs = path, []
    if folder and (names := folder.names()):
        conventional = [name for name in names if name in _FLUID_PROGRAMS or name.endswith(_ALL_SUFFIXES)]
        # In a bucket, each name that is tried costs a request.
        programs = _programs(folder, conventional) or _programs(folder, names[:_MOST_FREE_NAMES])
    if not programs:
        place, _, prefix = path.rpartition("/")
        if beside := open_folder(place):
            programs = _programs(beside, [prefix + suffix for suffix in _ALL_SUFFIXES])
    if len(programs) > 1:
        raise UsageError(f"{path} stands for {len(programs)} Paddle models; name one of them: {some(programs, 10)}")
    return f"{place}/{programs[0]}" if programs else None


def namesakes(name: str) -> list[str]:
    """The files that belong to a program by their names alone."""
    return [f"{_stem(name)}.pdiparams", f"{_stem(name)}.pdiparams.info"]


def conventional_companions(name: str) -> list[str]:
    """All that can be said of a program that cannot be read."""
    return namesakes(name) + list(_FLUID_PARAMS if _stem(name) in _FLUID_PROGRAMS else ())


def find_weights(program: Program, file: ModelFile, parse: Parser) -> Found:
    """The first files that fit; or else the likeliest, with what is wrong with them."""
    if not program.parameters:
        return Found(Weights("none"))
    if file.folder is None:
        return Found(Weights("absent"))
    blamed = None
    for found in _Search(program, file.folder, file.name, parse).candidates():
        if not found.fault:
            return found
        blamed = blamed or found
    if blamed or not program.fetches:  # a training or startup program may be saved with no values
        return blamed or Found(Weights("absent"))
    if file.folder.names() == ["__model__"]:  # what `save_inference_model(program_only=True)` leaves
        return Found(Weights("absent"), is_program_only=True)
    missing = f"{_stem(file.name)}.pdiparams is" if file.name.endswith(_PROGRAM_SUFFIXES) else "the weights are"
    fault = f"{missing} missing: no file beside the program holds its {len(program.parameters)} tensors"
    return Found(Weights("absent"), fault=DamagedError(fault, kind="missing-companion"))


class _Search:
    def __init__(self, program: Program, folder: Folder, name: str, parse: Parser) -> None:
        self.program, self.folder, self.name, self.stem, self.parse = program, folder, name, _stem(name), parse

    def candidates(self) -> Iterator[Found]:
        """Likeliest first. Files that are the program's own by their names end the search, fitting or not."""
        if not self.program.fetches and (pickles := self._pickles()):
            yield pickles
        elif files := _open(self.folder, [f"{self.stem}.pdiparams"]):
            yield self._read("combined", files)
            yield from self._shared_by_methods()
        elif self.stem in _FLUID_PROGRAMS and (files := _open(self.folder, _FLUID_PARAMS)):
            yield from (self._read("combined", {name: source}) for name, source in files.items())
            yield from self._variable_files()
        else:
            yield from self._variable_files()
            yield from self._shared_by_methods()
            yield from self._by_content()

    def _variable_files(self) -> Iterator[Found]:
        files = _open(self.folder, self.program.parameters)
        # A training program is often kept beside an inference model, whose files are some of its variables.
        if files and (self.program.fetches or len(files) == len(self.program.parameters)):
            yield self._read("separate", files)

    def _shared_by_methods(self) -> Iterator[Found]:
        """`jit.save(combine_params=True)` writes `P.meta`, and one `P.pdiparams` for `P.json` and `P.*.json`."""
        suffix = self.name.removeprefix(self.stem)
        for prefix in dict.fromkeys([self.stem, _stem(self.stem)] if suffix in _PROGRAM_SUFFIXES else []):
            params, marker = f"{prefix}.pdiparams", f"{prefix}.meta"
            if self.folder.open(marker) is None or (source := self.folder.open(params)) is None:
                continue
            methods = [name for name in self.folder.names(suffix) if prefix in (_stem(name), _stem(_stem(name)))]
            variables: dict[str, Variable] = {}
            for method in _open(self.folder, methods).values():
                with suppress(DamagedError):
                    variables |= self.parse(method).parameters
            try:
                weights = read_shared(self.program, variables, params, source)
            except DamagedError as error:
                yield Found(Weights("combined"), [params, marker], error)
            else:
                yield Found(weights, [params, marker])

    def _by_content(self) -> Iterator[Found]:
        """A file under a free-form name. Unless it is the program's namesake, it has to fit to count at all."""
        if self.name.endswith(_PROGRAM_SUFFIXES):
            names = self.folder.names(".pdiparams")
            likely = [f"{self.stem}.pdparams", *_FLUID_PARAMS]
        else:
            names = self.folder.names()
            likely = [name for name in names if "param" in name or "weight" in name][:_REACH]
        for name, source in _open(self.folder, sorted({*likely, *_near(names, self.name)}, key=self._rank)).items():
            if starts_as_stream(source):
                found = self._read("combined", {name: source})
                found.inferred = True
                if _stem(name) == self.stem or not (found.fault or self._belongs_to_another(name, names)):
                    yield found
        if (pickles := self._pickles()) and not pickles.fault:  # `static.save` of a program that has fetches
            yield pickles

    def _rank(self, name: str) -> tuple[bool, int, str]:
        return _stem(name) != self.stem, -_shared_start(name, self.name), name

    def _belongs_to_another(self, name: str, names: list[str]) -> bool:
        stem = _stem(name)
        owners = {stem + suffix for suffix in _PROGRAM_SUFFIXES}
        owners.update(_FLUID_PROGRAMS if name in _FLUID_PARAMS else (n for n in _near(names, name) if _stem(n) == stem))
        return any(_is_program(source, n) for n, source in _open(self.folder, owners - {name, self.name}).items())

    def _pickles(self) -> Found | None:
        files = _open(self.folder, [f"{self.stem}.pdparams", f"{self.stem}.pdopt"])
        params = files.get(f"{self.stem}.pdparams")
        return None if not files or (params and starts_as_stream(params)) else self._read("pickles", files)

    def _read(self, layout: Layout, files: dict[str, Source]) -> Found:
        try:
            return Found(_READERS[layout](self.program, files), list(files))
        except DamagedError as error:
            return Found(Weights(layout), list(files), error)


def _open(folder: Folder, names: Iterable[str]) -> dict[str, Source]:
    return {name: source for name in names if (source := folder.open(name)) is not None}


def _near(names: list[str], name: str) -> list[str]:
    middle = bisect_left(names, name)
    return names[max(0, middle - _REACH) : middle + _REACH]


def _shared_start(one: str, other: str) -> int:
    return len(list(takewhile(bool, map(str.__eq__, one, other))))


def _is_program(source: Source, name: str) -> bool:
    found = scanner.scan(source, name)
    return found is not None and found.format in PROGRAM_FORMATS


def _programs(folder: Folder, names: list[str]) -> list[str]:
    found = []
    for name in names:
        with suppress(UnreadableError):
            if (source := folder.open(name)) is not None and _is_program(source, name):
                found.append(name)
    return found


def _stem(name: str) -> str:
    """Only the last suffix goes: `net.json` and `net.embed.json` are two models."""
    return name.rpartition(".")[0] or name
