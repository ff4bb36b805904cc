"""The options of the commands that run frameworks."""

import re

import click

from modelindex.errors import UsageError
from modelindex.frameworks.probe.feeds import Feed
from modelindex.frameworks.process.launcher import DEFAULT_TIMEOUT

python_option = click.option(
    "--python", metavar="PATH", help="The Python that has the frameworks.  [default: $MODELINDEX_PYTHON, or this one]"
)
trust_option = click.option("--trust", is_flag=True, help="Load even what could run code of its own, or is damaged.")
timeout_option = click.option(
    "--timeout", type=float, default=DEFAULT_TIMEOUT, show_default=True, metavar="SECONDS", help="For each load or run."
)
memory_option = click.option(
    "--memory", type=float, metavar="GIB", help="For each child process.  [default: 3/4 of the machine's in all]"
)
import_option = click.option(
    "--import", "imports", multiple=True, metavar="MODULE", help="Import it first, for its custom operators."
)
seed_option = click.option("--seed", type=int, default=0, show_default=True, metavar="N", help="Of random feeds.")
batch_option = click.option("--batch-size", type=int, metavar="N", help="For each open first dimension.  [default: 1]")
shape_option = click.option(
    "--shape", multiple=True, metavar="NAME=1,3,224,224", help="An input's shape. May be repeated."
)
dtype_option = click.option(
    "--dtype", multiple=True, metavar="NAME=int64", help="For a TorchScript input that is not float32."
)
tolerance_option = click.option(
    "--tolerance",
    type=click.FloatRange(min=0),
    metavar="X",
    help="The error allowed, over a value's largest magnitude.  [default: 1e-4]",
)


def feed_of(
    values: str | None, seed: int, batch_size: int | None, shapes: tuple[str, ...], dtypes: tuple[str, ...]
) -> Feed:
    sizes = {name: _sizes(name, text) for name, text in _assignments("--shape", shapes).items()}
    return Feed(values, seed, batch_size, sizes, _assignments("--dtype", dtypes))


def _assignments(option: str, given: tuple[str, ...]) -> dict[str, str]:
    if nameless := [text for text in given if "=" not in text]:
        raise UsageError(f"{option} {nameless[0]}: name the input, as in {option} x={nameless[0]}")
    return {name.strip(): value.strip() for name, _, value in (text.rpartition("=") for text in given)}


def _sizes(name: str, text: str) -> list[int]:
    try:
        return [int(size) for size in re.split(r"[,x\s]+", text.strip("[]() ")) if size]
    except ValueError:
        raise UsageError(f"--shape {name}={text}: give sizes, as in {name}=1,3,224,224") from None
