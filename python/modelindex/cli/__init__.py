"""The `modelindex` command. Each subcommand parses its options, calls the library and renders the result."""

import gc
import os
import signal
import sys

FAILED = 2
"""The exit code of a command that could not run. Python's own, 1, here means findings."""


def main() -> None:
    # Nearly all that a command allocates is modules, which no collection frees.
    gc.set_threshold(200_000)
    # pyarrow loads numpy, whose threads would spin on the cores that a crawl needs.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # Arrow's own allocator keeps tens of MB for each thread.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # The scanner's would reserve 1 GiB, which counts against `ulimit -d`.
    os.environ.setdefault("MIMALLOC_ARENA_RESERVE", "32MiB")
    try:
        from modelindex import _native

        _native.exit_on_abort(FAILED)  # Rust and C libraries say that an allocation failed, and abort or exit
        from modelindex.cli.app import run

        run()
    except SystemExit:
        raise
    except BaseException as error:  # a panic in Rust is no Exception
        if isinstance(error, KeyboardInterrupt) or error.args == ("Query interrupted",):  # DuckDB's word for Ctrl-C
            sys.exit(128 + signal.SIGINT)
        try:
            _report_unexpected(error)
        finally:
            os._exit(FAILED)
    finally:
        gc.freeze()  # so that the interpreter does not search every object for cycles on its way out


def _report_unexpected(error: BaseException) -> None:
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryException":  # DuckDB's
        message = "out of memory: give the command more, or fewer --jobs"
    else:
        sys.__excepthook__(type(error), error, error.__traceback__)
        message = "modelindex failed unexpectedly. Unless memory ran out, this is a bug: please report the lines above"
    print(f"error: {message}", file=sys.stderr, flush=True)
