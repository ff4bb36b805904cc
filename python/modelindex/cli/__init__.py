"""The `modelindex` command. Each subcommand parses its options, calls the library and renders the result."""

import os
import signal
import sys

from modelindex.errors import ModelIndexError


def main() -> None:
    from modelindex.cli.app import build

    try:
        try:
            build(sys.argv[1:])(prog_name="modelindex")
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        _leave_quietly()
    except (ModelIndexError, OSError) as error:
        from modelindex.cli.output import complain

        complain(error)
        sys.exit(2)


def _leave_quietly() -> None:
    """As any program does whose reader has gone."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.kill(os.getpid(), signal.SIGPIPE)
