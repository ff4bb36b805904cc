"""The list of commands. Only the one that is run is imported: `--help` should not wait for DuckDB."""

import os
import signal
import sys
from collections.abc import Callable
from difflib import get_close_matches
from functools import cache
from importlib import import_module
from inspect import getdoc
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import modelindex
from modelindex.cli import FAILED
from modelindex.cli.bundles import unbundled
from modelindex.cli.output import complain
from modelindex.cli.shortcut import convert_without_pydantic
from modelindex.errors import ModelIndexError
from modelindex.paths import is_url, shown

COMMANDS = {
    "crawl": "Index the models under folders, incrementally.",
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
    "export": "Write the inventory as an ML-BOM, or as Parquet or DuckDB tables.",
    "forget": "Retire what is really gone from the warehouse.",
}
"""Command `a-b` is the function `a_b` in the module `a_b`, which may list `SUBCOMMANDS`.
Its help is this line, then its docstring."""


def _build(function: Callable[..., None], subcommands: dict[str, Callable[..., None]] | None, **settings: Any) -> Any:
    builder = typer.Typer(add_completion=False, rich_markup_mode=None)
    (builder.command if subcommands is None else builder.callback)(**settings)(unbundled(function))
    for name, subcommand in (subcommands or {}).items():
        builder.command(name)(unbundled(subcommand))
    return typer.main.get_command(builder)


@cache
def _load(name: str) -> Any:
    identifier = name.replace("-", "_")
    module = import_module(f"modelindex.cli.{identifier}")
    function, subcommands = getattr(module, identifier), getattr(module, "SUBCOMMANDS", None)
    description = f"{COMMANDS[name]}\n\n{getdoc(function)}"
    return _build(function, subcommands, description=description, no_args_is_help=bool(subcommands))


class _Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name in COMMANDS:
            return _load(cmd_name)
        if not ctx.resilient_parsing:
            guess = "".join(f" Did you mean {close}?" for close in get_close_matches(cmd_name, COMMANDS, n=1))
            ctx.fail(f"there is no command {cmd_name}.{guess}")
        return None

    def invoke(self, ctx: Any) -> None:
        try:
            try:
                super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except BrokenPipeError:
            # End as any program does whose reader has gone. typer would exit 1, which here means findings.
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)
            os.kill(os.getpid(), signal.SIGPIPE)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"modelindex {modelindex.__version__}")
        raise typer.Exit


def _modelindex(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, description="Show the version and exit.")
    ] = False,
) -> None:
    """Index fleets of ML model files, with no framework installed and no code from a file run.

    \b
    Example:
      modelindex crawl /models && modelindex check

    \b
    Shell completion (also zsh_source and fish_source):
      eval "$(_MODELINDEX_COMPLETE=bash_source modelindex)"
    """


app: TyperGroup = _build(
    _modelindex, {}, cls=_Commands, no_args_is_help=True, context_settings={"help_option_names": ["-h", "--help"]}
)


def run() -> None:
    convert_without_pydantic()
    _prepare_completion()
    try:
        sys.exit(app.main(prog_name="modelindex", standalone_mode=False))
    except typer.TyperException as error:
        message, context = error.format_message(), getattr(error, "ctx", None)
        for url in filter(is_url, sys.argv[1:]):  # typer quotes arguments as they were typed, with their secrets
            message = message.replace(url, shown(url))
        if message.startswith("Usage:"):  # a group's help, when it is given no command
            print(message, file=sys.stderr)
        else:
            complain(f"{message}\nSee `{context.command_path if context else 'modelindex'} --help`.")
    except (ModelIndexError, OSError) as error:
        complain(error)
    sys.exit(FAILED)


def _prepare_completion() -> None:
    """The manual's `bash_source` is `source_bash` to typer."""
    if instruction := os.environ.get("_MODELINDEX_COMPLETE"):
        from typer.completion import get_completion_inspect_parameters

        get_completion_inspect_parameters()  # registers the shells
        if instruction.endswith("_source"):
            os.environ["_MODELINDEX_COMPLETE"] = f"source_{instruction.removesuffix('_source')}"
