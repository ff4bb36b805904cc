"""The options of the commands that run frameworks."""

import re
from typing import Annotated

import typer

from modelindex.errors import UsageError
from modelindex.frameworks.feeds import Feed

PythonOption = Annotated[
    str | None,
    typer.Option(
        metavar="PATH", help="The Python that has the frameworks.  [default: $MODELINDEX_PYTHON, or this one]"
    ),
]
TrustOption = Annotated[bool, typer.Option("--trust", help="Load even what could run code of its own, or is damaged.")]
TimeoutOption = Annotated[float, typer.Option(metavar="SECONDS", help="For each load or run.")]
MemoryOption = Annotated[
    float | None, typer.Option(metavar="GIB", help="For each child process.  [default: 3/4 of the machine's in all]")
]
ImportOption = Annotated[
    list[str] | None, typer.Option("--import", metavar="MODULE", help="Import it first, for its custom operators.")
]
SeedOption = Annotated[int, typer.Option(metavar="N", help="Of random feeds.")]
BatchOption = Annotated[int | None, typer.Option(metavar="N", help="For each open first dimension.  [default: 1]")]
ShapeOption = Annotated[
    list[str] | None, typer.Option(metavar="NAME=1,3,224,224", help="An input's shape. May be repeated.")
]
DtypeOption = Annotated[
    list[str] | None, typer.Option(metavar="NAME=int64", help="For a TorchScript input that is not float32.")
]
ToleranceOption = Annotated[
    float | None,
    typer.Option(metavar="X", min=0, help="The error allowed, over a value's largest magnitude.  [default: 1e-4]"),
]


def feed_of(
    values: str | None, seed: int, batch_size: int | None, shapes: list[str] | None, dtypes: list[str] | None
) -> Feed:
    sizes = {name: _sizes(name, text) for name, text in _assignments("--shape", shapes).items()}
    return Feed(values, seed, batch_size, sizes, _assignments("--dtype", dtypes))


def _assignments(option: str, given: list[str] | None) -> dict[str, str]:
    if nameless := [text for text in given or () if "=" not in text]:
        raise UsageError(f"{option} {nameless[0]}: name the input, as in {option} x={nameless[0]}")
    return {name.strip(): value.strip() for name, _, value in (text.rpartition("=") for text in given or ())}


def _sizes(name: str, text: str) -> list[int]:
    try:
        return [int(size) for size in re.split(r"[,x\s]+", text.strip("[]() ")) if size]
    except ValueError:
        raise UsageError(f"--shape {name}={text}: give sizes, as in {name}=1,3,224,224") from None
