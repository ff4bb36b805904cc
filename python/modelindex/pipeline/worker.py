"""The process that decodes files for a crawl: `python -m modelindex.pipeline.worker`.

It takes a list of files on stdin and answers for each in turn, so that its death names the file at fault.
"""

import gc
import os
import resource
import signal
import sys

from msgspec import Struct, msgpack

from modelindex.pipeline import frames
from modelindex.pipeline.reading import Outcome, explain, read_file
from modelindex.sources import open_path

MEMORY_BYTES = 8 << 30


class Request(Struct):
    files: list[tuple[str, float]]
    """Each path, with the seconds that it may take."""
    checksum: bool


def serve() -> None:
    # Whatever a library prints must not land between the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    _limit_memory()
    # Decoders build many small objects and few cycles.
    gc.set_threshold(100_000)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    frames.send(answers, b"")
    while message := frames.receive(sys.stdin.buffer):
        request = msgpack.decode(message, type=Request)
        for path, seconds in request.files:
            # The signal ends the process even inside a library's loop, and even if the crawl has been killed.
            signal.setitimer(signal.ITIMER_REAL, seconds)
            answer = _answer(path)
            signal.setitimer(signal.ITIMER_REAL, 0)
            frames.send(answers, answer)


def _answer(path: str) -> bytes:
    try:
        return msgpack.encode(read_file(open_path(path)))
    except Exception as error:
        status, cause = explain(error)
        return msgpack.encode(Outcome(failure=status, note=cause))


def _limit_memory() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if sys.platform == "linux" and (soft == resource.RLIM_INFINITY or soft > MEMORY_BYTES):
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, hard))


if __name__ == "__main__":
    serve()
