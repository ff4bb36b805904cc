"""The options that mean the same in every command."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

# `readable=False` leaves a file that cannot be read to the library, whose message names the way out.
Warehouse = Annotated[
    str | None,
    Option(
        "--warehouse",
        "-w",
        metavar="DIR|URL",
        description="Where the tables are.  [default: $MODELINDEX_WAREHOUSE, or ./warehouse]",
    ),
]
AsOf = Annotated[
    str | None, Option(metavar="CRAWL|DATE", description="The tables as they were after that crawl or day (UTC).")
]
Baseline = Annotated[
    Path | None,
    Option(metavar="FILE", readable=False, description="Leave out the findings that this file or URL lists."),
]
Exclude = Annotated[
    tuple[str, ...], Option(metavar="GLOB", description="Leave out what matches, at any depth. May be repeated.")
]
Checksum = Annotated[
    bool, Option("--checksum", description="Read every byte of each model: its SHA-256, and every zip CRC.")
]
Jobs = Annotated[
    int | None, Option("--jobs", "-j", metavar="N", description="Models read at once.  [default: one per core]")
]
Imports = Annotated[
    tuple[str, ...], Option("--import", metavar="MODULE", description="Import it first, for its custom operators.")
]
Everything = Annotated[bool, Option("--all", description="Cut no list short.")]


@dataclass
class PolicyOptions:
    runtime: Annotated[
        tuple[str, ...],
        Option(metavar="NAME==X.Y|FILE", description="A runtime that the models must load on. May be repeated."),
    ] = ()
    config: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            readable=False,
            description="The policy.  [default: the nearest modelindex.toml or [tool.modelindex]]",
        ),
    ] = None
