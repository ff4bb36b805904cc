"""Worker processes for the decoders, started on first need. One that hangs, dies or grows costs one file."""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from time import monotonic

from modelindex._native import Source, memory_budget
from modelindex.crawler.frames import Channel
from modelindex.crawler.worker import rebuilt
from modelindex.errors import FileError, ModelIndexError, RefusedError, UnreadableError
from modelindex.inspection.reading import Answer
from modelindex.storage.folder import Folder
from modelindex.storage.objects import Buckets

SECONDS_PER_FILE = 60.0
_SLOWEST_BYTES_PER_SECOND = 2 << 20
_LEAST_MEMORY = 384 << 20
_MOST_MEMORY = 8 << 30
_SENT_WHOLE = 128 << 10


class Pool:
    """The workers share a quarter of the memory budget. A file that fails there is tried again alone, with half."""

    def __init__(self, jobs: int) -> None:
        self.buckets = Buckets()
        budget = memory_budget()
        count = max(1, min(jobs, budget // 4 // _LEAST_MEMORY))
        self._shared = [_Worker(budget // 4 // count) for _ in range(count)]
        self._alone, self._turn = _Worker(budget // 2), Lock()
        self._lock = Lock()

    def decode(self, source: Source, path: str, folder: Folder | None, nominated: bytes) -> Answer:
        """A local file needs no folder."""
        with self._least_busy() as worker:
            try:
                answer = worker.decode(source, path, folder, nominated)
                if answer.error_kind != "out-of-memory":
                    return answer
            except FileError as error:
                if error.kind == "timeout" and not worker.was_crowded:
                    raise
        with self._turn:
            return self._alone.decode(source, path, folder, nominated)

    def close(self) -> None:
        for worker in (*self._shared, self._alone):
            worker.close()

    @contextmanager
    def _least_busy(self) -> Iterator["_Worker"]:
        with self._lock:
            worker = min(self._shared, key=lambda worker: worker.files)
            worker.files += 1
            worker.was_crowded = worker.files > 1
        try:
            yield worker
        finally:
            with self._lock:
                worker.files -= 1


class _Worker:
    """A process, which is started again after it has ended. Threads may share it: objects mostly wait."""

    def __init__(self, memory: int) -> None:
        self.files, self.was_crowded = 0, False
        self._memory = max(_LEAST_MEMORY, min(_MOST_MEMORY, memory))
        self._lock, self._is_closed = Lock(), False
        self._process: _Process | None = None

    def decode(self, source: Source, path: str, folder: Folder | None, nominated: bytes) -> Answer:
        seconds = SECONDS_PER_FILE + source.size / _SLOWEST_BYTES_PER_SECOND
        content = source.read() if source.size <= _SENT_WHOLE else source.size
        at_hand = folder and folder.at_hand()
        with self._lock:
            if self._is_closed:
                raise ModelIndexError("the crawl was stopped")
            if self._process is None or self._process.has_ended:
                self._process = _Process(self._memory)
            process = self._process
        try:
            with process.channel() as channel:
                channel.send(path, folder is None, content, at_hand, nominated)
                return _serve(channel, source, folder, seconds)
        except FileError:
            raise
        except TimeoutError:
            process.stop()
            raise RefusedError(f"decoding it takes more than {seconds:.0f} seconds", kind="timeout") from None
        except (EOFError, OSError):
            code = process.stop()
            how = signal.strsignal(-code) if code < 0 else f"exit code {code}"
            raise UnreadableError(f"its decoder's process ended ({how})") from None

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            if self._process:
                self._process.stop()


class _Process:
    def __init__(self, memory: int) -> None:
        self.has_ended = False
        self._idle: list[Channel] = []
        self._lock = Lock()
        self._control, theirs = socket.socketpair()
        # -P keeps the working folder off the import path: it may be the folder of models.
        command = [sys.executable, "-P", "-m", "modelindex.crawler.worker", str(memory)]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OMP_NUM_THREADS": "1"}
        environment["MIMALLOC_ARENA_RESERVE"] = "32MiB"  # its default of 1 GiB would count against the limit
        with theirs:
            # In a group of its own, it leaves Ctrl-C to the crawl.
            self._child = subprocess.Popen(command, stdin=theirs.fileno(), env=environment, process_group=0)
        if not self._control.recv(1):
            raise ModelIndexError(f"a decoder process would not start under {sys.executable} (exit {self.stop()})")

    @contextmanager
    def channel(self) -> Iterator[Channel]:
        with self._lock:
            channel = self._idle.pop() if self._idle else self._connect()
        try:
            yield channel
        except BaseException:
            channel.close()
            raise
        with self._lock:
            channel.close() if self.has_ended else self._idle.append(channel)

    def stop(self) -> int:
        self._child.kill()
        with self._lock:
            self.has_ended = True
            self._control.close()
            while self._idle:
                self._idle.pop().close()
        return self._child.wait()

    def _connect(self) -> Channel:
        ours, theirs = socket.socketpair()
        with theirs:
            try:
                socket.send_fds(self._control, [b"\0"], [theirs.fileno()])
            except OSError:
                ours.close()
                raise
        return Channel(ours)


def _serve(channel: Channel, source: Source, folder: Folder | None, seconds: float) -> Answer:
    """Answer the decoder's questions until it is done. The time that they take is not held against it."""
    sources = [source]

    def open_beside(name: str) -> tuple[int, int] | None:
        if folder is None or (found := folder.open(name)) is None:
            return None
        sources.append(found)
        return len(sources) - 1, found.size

    while True:
        started = monotonic()
        channel.socket.settimeout(max(seconds, 0.001))
        message = channel.receive()
        seconds -= monotonic() - started
        match message:
            case ["done", facts, error_kind]:
                return Answer(facts, error_kind)
            case ["failed", *error]:
                raise rebuilt(*error)
        try:
            match message:
                case ["read", number, offset, size]:
                    reply: object = sources[number].read(offset, size)
                case ["open", name]:
                    reply = open_beside(name)
                case _:
                    reply = folder.names() if folder else []
        except FileError as error:
            channel.send("failed", type(error).__name__, str(error), error.kind)
        else:
            channel.send("done", reply)
