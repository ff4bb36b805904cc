"""Worker processes for the decoders, started on first need. One that hangs or dies costs one file."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from threading import Lock
from typing import IO, cast

from msgspec import msgpack

from modelindex import scanner
from modelindex.errors import ModelIndexError
from modelindex.pipeline import frames
from modelindex.pipeline.reading import Outcome
from modelindex.pipeline.worker import Request
from modelindex.schema import Status
from modelindex.sources import open_path

SECONDS_PER_FILE = 60.0
_SLOWEST_BYTES_PER_SECOND = 2 << 20
"""An archive or a checksum takes time in step with its size."""


class Pool:
    def __init__(self, checksum: bool = False) -> None:
        self.checksum = checksum
        self._lock = Lock()
        self._idle: list[_Worker] = []
        self._started: list[_Worker] = []
        self._closed = False

    def read(self, files: list[tuple[str, int]]) -> Iterator[bytes]:
        """The encoded `Outcome` of each path and size, in order. Each calling thread has its own worker."""
        timed = [(path, SECONDS_PER_FILE + size / _SLOWEST_BYTES_PER_SECOND) for path, size in files]
        done = 0
        while done < len(timed):
            worker = self._take()
            for answer in worker.ask(Request(timed[done:], self.checksum)):
                done += 1
                yield answer
            if done < len(timed):
                yield msgpack.encode(_lost(*timed[done], worker.stop()))
                done += 1
            else:
                self._idle.append(worker)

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
        command = [sys.executable, "-P", "-m", "modelindex.pipeline.worker"]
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
        for _ in request.files:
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


def _lost(path: str, seconds: float, exit_code: int) -> Outcome:
    """The outcome of the file that a worker ended on."""
    status: Status
    if exit_code == -signal.SIGALRM:
        status, cause = "refused", f"decoding it takes more than {seconds:.0f} seconds"
    else:
        how = signal.strsignal(-exit_code) if exit_code < 0 else f"exit code {exit_code}"
        status, cause = "unreadable", f"its decoder's process ended ({how})"
    with suppress(ModelIndexError):
        file = open_path(path)
        kind, model = scanner.identify(file.source, file.name)
        if model is not None:
            model.status, model.error = status, cause
            return Outcome(model)
        if kind != "nothing":
            return Outcome(role="archive", failure=status, note=cause)
    return Outcome(failure=status, note=cause)
