"""The process that decodes files for a crawl: `python -m modelindex.crawler.worker`.

It takes a list of files on stdin and answers for each in turn, so that its death names the file at fault. Objects in a
store are read many at a time, since most of their time is spent waiting.
"""

import gc
import os
import resource
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial

from msgspec import Struct, msgpack

from modelindex.crawler import frames
from modelindex.errors import ArchivedError
from modelindex.inspection.contents import Contents
from modelindex.inspection.reading import Outcome, explain, without_facts
from modelindex.paths import is_url
from modelindex.storage.local import open_local
from modelindex.storage.objects import Buckets

MEMORY_BYTES = 8 << 30
SLOWEST_BYTES_PER_SECOND = 2 << 20
"""An archive or a checksum takes time in step with its size."""
IN_FLIGHT = 32
READ_EARLY = 4 * IN_FLIGHT
"""How far the threads may get ahead of the file that is answered next."""

_buckets = Buckets()


class Task(Struct, array_like=True):
    path: str
    size: int
    checksum: bool


class Request(Struct):
    tasks: list[Task]
    seconds: float
    """What each may take, beyond the time for its size."""
    in_parallel: bool


def serve() -> None:
    # Whatever a library prints must not land between the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    _limit_memory()
    # Decoders build many small objects and few cycles.
    gc.set_threshold(100_000)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    try:
        frames.send(answers, b"")
        while message := frames.receive(sys.stdin.buffer):
            request = msgpack.decode(message, type=Request)
            _buckets.sizes.clear()
            _buckets.sizes.update((task.path, task.size) for task in request.tasks)
            for size, finish in (_in_parallel if request.in_parallel else _in_turn)(request.tasks):
                # The signal ends the process even inside a library's loop, and even if the crawl has been killed.
                signal.setitimer(signal.ITIMER_REAL, request.seconds + size / SLOWEST_BYTES_PER_SECOND)
                answer = finish()
                signal.setitimer(signal.ITIMER_REAL, 0)
                frames.send(answers, answer)
    except BrokenPipeError:  # SIGPIPE stays ignored, because a store that hangs up would raise it too
        os._exit(1)


Step = tuple[int, Callable[[], bytes]]
"""The bytes that are being worked on, and a call that gives the next answer."""


def _in_turn(tasks: list[Task]) -> Iterator[Step]:
    for task in tasks:
        yield task.size, partial(_answer, task)


def _in_parallel(tasks: list[Task]) -> Iterator[Step]:
    from concurrent.futures import ThreadPoolExecutor

    threads = ThreadPoolExecutor(IN_FLIGHT)
    started = deque(threads.submit(_answer, task) for task in tasks[:READ_EARLY])
    for number in range(len(tasks)):
        yield sum(task.size for task in tasks[number : number + READ_EARLY]), started.popleft().result
        started.extend(threads.submit(_answer, task) for task in tasks[number + READ_EARLY : number + READ_EARLY + 1])
    threads.shutdown()


def _answer(task: Task) -> bytes:
    def expect(size: int) -> None:
        task.size += size
        if left := signal.getitimer(signal.ITIMER_REAL)[0]:
            signal.setitimer(signal.ITIMER_REAL, left + size / SLOWEST_BYTES_PER_SECOND)

    file = None
    try:
        file = _buckets.open(task.path) if is_url(task.path) else open_local(task.path)
        outcome = Contents(task.checksum, expect).read(file)
    except Exception as error:
        outcome = Outcome()
        outcome.failure, outcome.note = explain(error)
    if file and file.folder and file.folder.fault:
        outcome = _interrupted(outcome, file.folder.fault)
    try:
        return msgpack.encode(outcome)
    except (OverflowError, UnicodeError, MemoryError) as error:
        status, cause = explain(error)
        failed = Outcome(without_facts(outcome.model)) if outcome.model else Outcome(None, outcome.role, cause, status)
        return msgpack.encode(failed)


def _interrupted(outcome: Outcome, fault: Exception) -> Outcome:
    """A reader that tries several things may have taken a failed request for a wrong guess."""
    if outcome.model:
        outcome.model.status, outcome.model.error = "unreadable", str(fault)
        return outcome
    if isinstance(fault, ArchivedError):
        return Outcome(role="skipped", note=str(fault))
    return Outcome(role=outcome.role, failure="unreadable", note=str(fault))


def _limit_memory() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if sys.platform == "linux" and (soft == resource.RLIM_INFINITY or soft > MEMORY_BYTES):
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, hard))


if __name__ == "__main__":
    serve()
