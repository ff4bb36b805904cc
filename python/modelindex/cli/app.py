"""The list of commands. Only the one that is run is imported: `--help` should not wait for DuckDB."""

import os
from collections.abc import Callable
from importlib import import_module
from inspect import cleandoc
from typing import Annotated

import typer

COMMANDS = {
    "crawl": "Index the models under folders, reading only what changed.",
    "query": "Answer SQL or a saved query from the warehouse.",
    "check": "Flag damaged, unloadable, unoptimized and outdated models.",
    "report": "Write the fleet as one offline web page.",
    "inspect": "Show what one model holds.",
    "show-pickle": "Show a file's pickles as a tree, without running them.",
    "graph": "Draw a model's operators or modules as DOT, SVG, PNG or PDF.",
    "diff": "Show what differs between two models.",
    "runtime": "List the known runtimes, describe your own, or see which load a model.",
    "probe": "Run a model in its framework and show any intermediate value.",
    "verify": "Load indexed models in their real loaders and store the results.",
    "fix": "Write a repaired copy of a model.",
    "export": "Write the inventory as a CycloneDX ML-BOM.",
    "forget": "Retire what is really gone from the warehouse.",
}
"""Command `a-b` is the function `a_b` of the module `a_b`; or, for one with subcommands, that module's Typer `a_b`."""


def build(arguments: list[str], everything: bool = False) -> typer.Typer:
    app = typer.Typer(
        name="modelindex",
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_modelindex)
    everything = everything or "_MODELINDEX_COMPLETE" in os.environ
    for name, summary in COMMANDS.items():
        command = _load(name) if everything or name in arguments[:2] else lambda: None
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, short_help=summary)
        else:
            app.command(name, short_help=summary, help=f"{summary}\n\n{cleandoc(command.__doc__ or '')}")(command)
    return app


def _load(name: str) -> Callable[..., None] | typer.Typer:
    function = name.replace("-", "_")
    command: Callable[..., None] | typer.Typer = getattr(import_module(f"modelindex.cli.{function}"), function)
    return command


def _print_version(asked: bool) -> None:
    if asked:
        from modelindex import __version__

        print(f"modelindex {__version__}")
        raise typer.Exit


def _modelindex(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Index fleets of ML model files, with no framework installed and no code from a file run.

    \b
    Example:
      modelindex crawl /models && modelindex query summary
    """
