"""`read_paddle_model`: a whole model, for scripts."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from modelindex._native import Source
from modelindex.errors import FormatError, UsageError
from modelindex.formats import scan as scanner
from modelindex.formats.locate import locate
from modelindex.formats.paddle import lite, pir
from modelindex.formats.paddle import program as protobuf
from modelindex.formats.paddle.ir import Parser, Program
from modelindex.formats.paddle.layout import PROGRAM_FORMATS, find_weights
from modelindex.formats.paddle.stream import encode_record
from modelindex.formats.paddle.weights import Weights, read_combined
from modelindex.storage import Target, open_model
from modelindex.text import some

if TYPE_CHECKING:
    from numpy.typing import NDArray

PARSERS: dict[str, Parser] = {"paddle_program": protobuf.parse, "paddle_pir": pir.parse, "paddle_lite": lite.parse}


@dataclass
class PaddleModel:
    """A program and its weights. Values are read when they are asked for."""

    format: str
    program: Program
    _source: Source = field(repr=False)
    _weights: Weights = field(repr=False)

    @property
    def feed_names(self) -> list[str]:
        return [variable.name for variable in self.program.feeds]

    @property
    def fetch_names(self) -> list[str]:
        return [variable.name for variable in self.program.fetches]

    @property
    def parameter_names(self) -> list[str]:
        """Of the stored tensors, in stored order."""
        return sorted(name for name, variable in self.program.parameters.items() if variable.kind != "vocab")

    @property
    def params_layout(self) -> str:
        return self._weights.layout

    def parameter(self, name: str) -> NDArray[Any]:
        """The values of a stored tensor. bfloat16 is widened to float32."""
        self._require_weights()
        if name not in self._weights.arrays:
            raise UsageError(f"the model has no parameter {name!r}; it has: {some(self.parameter_names, 10) or 'none'}")
        return self._weights.arrays[name].numpy()

    def program_bytes(self) -> bytes:
        """For `paddle.static.deserialize_program`; of a PIR model, its JSON."""
        if self.format == "paddle_lite":
            raise FormatError("a Paddle-Lite program is a flatbuffer, which only Paddle-Lite loads")
        return self._source.read()

    def params_bytes(self) -> bytes:
        """All parameters as one combined file, whatever their layout: for `paddle.static.deserialize_persistables`."""
        self._require_weights()
        if self._weights.streams:
            return b"".join(stream.read_values() for stream in self._weights.streams)
        return b"".join(encode_record(self._weights.arrays[name]) for name in self.parameter_names)

    def _require_weights(self) -> None:
        if self._weights.layout == "absent":
            raise UsageError("this program came without its weights: give its path, or pass them as `params`")


def read_paddle_model(target: Target, params: Target | None = None) -> PaddleModel:
    """Read a Paddle model from a prefix, a folder, a program file, bytes or a seekable file.

    The weights are looked for beside the program, unless `params` gives their combined file. Raises DamagedError if
    they are missing or do not fit the program, and FormatError if `target` is no Paddle program.
    """
    file = locate(target)[1] if isinstance(target, str | os.PathLike) else open_model(target)
    scanned = scanner.scan(file.source, file.name)
    if scanned is None or scanned.format not in PROGRAM_FORMATS:
        actually = f", but {scanned.format}" if scanned and scanned.format else ""
        raise FormatError(f"{file.name or 'this'} is no Paddle program{actually}")
    program = PARSERS[scanned.format](file.source)
    if scanned.format == "paddle_lite":
        if params is not None:
            raise UsageError("a Paddle-Lite file holds its own weights: leave out `params`")
        weights = lite.read_weights(file.source, program)
    elif params is not None:
        given = open_model(params)
        weights = read_combined(program, {given.name or "params": given.source})
    else:
        beside = find_weights(program, file, PARSERS[scanned.format])
        if beside.fault:
            raise beside.fault
        weights = beside.weights
    return PaddleModel(scanned.format, program, file.source, weights)
