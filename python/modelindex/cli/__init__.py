"""The `modelindex` command. Each subcommand parses its options, calls the library and renders the result."""

import gc
import os
import sys

import typer

from modelindex.cli.app import app
from modelindex.cli.shortcut import convert_without_pydantic
from modelindex.errors import ModelIndexError


def main() -> None:
    # Nearly all that a command allocates is modules, which no collection frees.
    gc.set_threshold(200_000)
    # pyarrow loads numpy, whose idle threads would spin on the cores that a crawl needs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    # Arrow's own allocator keeps tens of MB for each thread.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    convert_without_pydantic()
    _prepare_completion()
    try:
        sys.exit(app.main(prog_name="modelindex", standalone_mode=False))
    except typer.TyperException as error:
        message, context = _without_secrets(error.format_message()), getattr(error, "ctx", None)
        if message.startswith("Usage:"):  # a group's help, when it is given no command
            print(message, file=sys.stderr)
            sys.exit(2)
        _fail(f"{message}\nSee `{context.command_path if context else 'modelindex'} --help`.")
    except (ModelIndexError, OSError) as error:
        _fail(error)
    finally:
        gc.freeze()  # so that the interpreter does not search every object for cycles on its way out


def _prepare_completion() -> None:
    """The manual's `bash_source` is `source_bash` to typer."""
    if instruction := os.environ.get("_MODELINDEX_COMPLETE"):
        from typer.completion import get_completion_inspect_parameters

        get_completion_inspect_parameters()  # registers the shells
        if instruction.endswith("_source"):
            os.environ["_MODELINDEX_COMPLETE"] = f"source_{instruction.removesuffix('_source')}"


def _fail(error: object) -> None:
    from modelindex.cli.output import complain

    complain(error)
    sys.exit(2)


def _without_secrets(message: str) -> str:
    """typer quotes arguments as they were typed."""
    from modelindex.paths import is_url, shown

    for url in filter(is_url, sys.argv[1:]):
        message = message.replace(url, shown(url))
    return message
