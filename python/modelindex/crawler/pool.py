"""Worker processes for the decoders, started on first need. One that hangs or dies costs one file."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from threading import Lock
from typing import IO, cast

from msgspec import msgpack

from modelindex.crawler import frames
from modelindex.crawler.worker import READ_EARLY, SLOWEST_BYTES_PER_SECOND, Request, Task
from modelindex.errors import ModelIndexError
from modelindex.formats import scan as scanner
from modelindex.inspection.reading import Outcome
from modelindex.paths import is_url
from modelindex.schema import Status
from modelindex.storage.local import open_local

SECONDS_PER_FILE = 60.0


class Pool:
    def __init__(self) -> None:
        self._lock = Lock()
        self._idle: list[_Worker] = []
        self._started: list[_Worker] = []
        self._closed = False

    def read(self, tasks: list[Task]) -> Iterator[bytes]:
        """The encoded `Outcome` of each task, in order. Each calling thread has its own worker."""
        for are_objects, group in groupby(tasks, lambda task: is_url(task.path)):
            yield from self._read(list(group), in_parallel=are_objects)

    def _read(self, tasks: list[Task], in_parallel: bool) -> Iterator[bytes]:
        done = 0
        while done < len(tasks):
            worker = self._take()
            for answer in worker.ask(Request(tasks[done:], SECONDS_PER_FILE, in_parallel)):
                done += 1
                yield answer
            if done == len(tasks):
                self._idle.append(worker)
            elif in_parallel:  # any of those in flight may be at fault
                worker.stop()
                yield from self._read(tasks[done : done + READ_EARLY], in_parallel=False)
                done += READ_EARLY
            else:
                yield msgpack.encode(_lost(tasks[done], worker.stop()))
                done += 1

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for worker in self._started:
                worker.stop()

    def _take(self) -> "_Worker":
        with self._lock:
            if self._closed:
                raise ModelIndexError("the crawl was stopped")
            if self._idle:
                return self._idle.pop()
            worker = _Worker()
            self._started.append(worker)
        worker.wait_until_ready()
        return worker


class _Worker:
    def __init__(self) -> None:
        # -P keeps the working folder off the import path: it may be the folder of models.
        command = [sys.executable, "-P", "-m", "modelindex.crawler.worker"]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OMP_NUM_THREADS": "1"}
        # In a group of its own, it leaves Ctrl-C to the crawl.
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, process_group=0
        )
        self._requests, self._answers = cast(IO[bytes], self._process.stdin), cast(IO[bytes], self._process.stdout)

    def wait_until_ready(self) -> None:
        if frames.receive(self._answers) is None:
            raise ModelIndexError(f"a decoder process would not start under {sys.executable} (exit {self.stop()})")

    def ask(self, request: Request) -> Iterator[bytes]:
        """Fewer answers than files if the process ends."""
        with suppress(BrokenPipeError):
            frames.send(self._requests, msgpack.encode(request))
        for _ in request.tasks:
            answer = frames.receive(self._answers)
            if answer is None:
                return
            yield answer

    def stop(self) -> int:
        self._process.kill()
        with suppress(BrokenPipeError):
            self._requests.close()
        self._answers.close()
        return self._process.wait()


def _lost(task: Task, exit_code: int) -> Outcome:
    """The outcome of the file that a worker ended on."""
    status: Status
    if exit_code == -signal.SIGALRM:
        seconds = SECONDS_PER_FILE + task.size / SLOWEST_BYTES_PER_SECOND
        status, cause = "refused", f"decoding it takes more than {seconds:.0f} seconds"
    else:
        how = signal.strsignal(-exit_code) if exit_code < 0 else f"exit code {exit_code}"
        status, cause = "unreadable", f"its decoder's process ended ({how})"
    if is_url(task.path):  # the network may have been slow, so the next crawl tries again
        return Outcome(failure="unreadable", note=cause)
    with suppress(ModelIndexError):
        file = open_local(task.path)
        kind, model = scanner.identify(file.source, file.name)
        if model is not None:
            model.status, model.error = status, cause
            return Outcome(model)
        if kind != "nothing":
            return Outcome(role="archive", failure=status, note=cause)
    return Outcome(failure=status, note=cause)
