"""The list of commands. Only the one that is run is imported: `--help` should not wait for DuckDB."""

import os
import signal
import sys
from functools import cache
from importlib import import_module
from inspect import cleandoc

import click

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
"""Command `a-b` is `a_b` in the module `a_b`. Its help is this line, then its docstring."""


@cache
def _load(name: str) -> click.Command:
    identifier = name.replace("-", "_")
    command: click.Command = getattr(import_module(f"modelindex.cli.{identifier}"), identifier)
    command.help = f"{COMMANDS[name]}\n\n{cleandoc(command.help or '')}"
    return command


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            return _load(cmd_name)
        if not ctx.resilient_parsing:
            from difflib import get_close_matches

            guess = "".join(f" Did you mean {close}?" for close in get_close_matches(cmd_name, COMMANDS, n=1))
            ctx.fail(f"there is no command {cmd_name}.{guess}")
        return None

    def invoke(self, ctx: click.Context) -> None:
        try:
            try:
                super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except BrokenPipeError:
            # End as any program does whose reader has gone. click would exit 1, which here means findings.
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)
            os.kill(os.getpid(), signal.SIGPIPE)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group("modelindex", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(message="modelindex %(version)s")
def app() -> None:
    """Index fleets of ML model files, with no framework installed and no code from a file run.

    \b
    Example:
      modelindex crawl /models && modelindex check

    \b
    Shell completion (also zsh_source and fish_source):
      eval "$(_MODELINDEX_COMPLETE=bash_source modelindex)"
    """
