"""The `modelindex` command. Each subcommand parses its options, calls the library and renders the result."""

import gc
import os
import signal
import sys

import click

from modelindex.cli.app import app
from modelindex.errors import ModelIndexError


def main() -> None:
    # Nearly all that a command allocates is modules, which no collection frees.
    gc.set_threshold(200_000)
    # pyarrow loads numpy, whose idle threads would spin on the cores that a crawl needs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    # Arrow's own allocator keeps tens of MB for each thread.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    try:
        app(prog_name="modelindex", standalone_mode=False)
    except click.Abort:
        sys.exit(128 + signal.SIGINT)
    except click.exceptions.NoArgsIsHelpError as error:
        print(error.format_message(), file=sys.stderr)
        sys.exit(2)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "modelindex"
        _fail(f"{_without_secrets(error.format_message())}\nSee `{command} --help`.")
    except (ModelIndexError, OSError) as error:
        _fail(error)
    finally:
        gc.freeze()  # so that the interpreter does not search every object for cycles on its way out


def _fail(error: object) -> None:
    from modelindex.cli.output import complain

    complain(error)
    sys.exit(2)


def _without_secrets(message: str) -> str:
    """click quotes arguments as they were typed."""
    from modelindex.paths import is_url, shown

    for url in filter(is_url, sys.argv[1:]):
        message = message.replace(url, shown(url))
    return message
