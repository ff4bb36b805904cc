"""The options of the commands that run frameworks."""

import re
from dataclasses import dataclass
from typing import Annotated

from typer import Option

from modelindex.cli.options import Imports
from modelindex.errors import UsageError
from modelindex.frameworks.probe.feeds import Feed
from modelindex.frameworks.process.launcher import DEFAULT_TIMEOUT, Environment

Force = Annotated[bool, Option("--force", description="Replace what an earlier run wrote there.")]
Tolerance = Annotated[
    float | None,
    Option(ge=0, metavar="X", description="The error allowed, over a value's largest magnitude.  [default: 1e-4]"),
]


@dataclass
class FrameworkOptions:
    python: Annotated[
        str | None,
        Option(
            metavar="PATH",
            description="The Python that has the frameworks.  [default: $MODELINDEX_PYTHON, or this one]",
        ),
    ] = None
    imports: Imports = ()
    trust: Annotated[
        bool, Option("--trust", description="Load even what could run code of its own, or is damaged.")
    ] = False
    timeout: Annotated[float, Option(metavar="SECONDS", description="For each load or run.")] = DEFAULT_TIMEOUT
    memory: Annotated[
        float | None,
        Option(metavar="GIB", description="For each child process.  [default: 3/4 of the machine's in all]"),
    ] = None

    @property
    def environment(self) -> Environment:
        return Environment(self.python, self.timeout, self.memory, self.imports)


@dataclass
class FeedOptions:
    seed: Annotated[int, Option(metavar="N", description="Of random feeds.")] = 0
    batch_size: Annotated[
        int | None, Option(metavar="N", description="For each open first dimension.  [default: 1]")
    ] = None
    shape: Annotated[
        tuple[str, ...], Option(metavar="NAME=1,3,224,224", description="An input's shape. May be repeated.")
    ] = ()
    dtype: Annotated[
        tuple[str, ...], Option(metavar="NAME=int64", description="For a TorchScript input that is not float32.")
    ] = ()

    def feed(self, values: str | None) -> Feed:
        sizes = {name: _sizes(name, text) for name, text in _assignments("--shape", self.shape).items()}
        return Feed(values, self.seed, self.batch_size, sizes, _assignments("--dtype", self.dtype))


def _assignments(option: str, given: tuple[str, ...]) -> dict[str, str]:
    if nameless := [text for text in given if "=" not in text]:
        raise UsageError(f"{option} {nameless[0]}: name the input, as in {option} x={nameless[0]}")
    return {name.strip(): value.strip() for name, _, value in (text.rpartition("=") for text in given)}


def _sizes(name: str, text: str) -> list[int]:
    try:
        return [int(size) for size in re.split(r"[,x\s]+", text.strip("[]() ")) if size]
    except ValueError:
        raise UsageError(f"--shape {name}={text}: give sizes, as in {name}=1,3,224,224") from None
