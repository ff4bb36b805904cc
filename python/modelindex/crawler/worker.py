"""The process that decodes files for a crawl: `python -m modelindex.crawler.worker MEMORY_BYTES`.

Its stdin is a socket, on which it is handed further ones. Each of those gets a thread, and brings one file at a time.
It opens only local files: the crawl serves the bytes of objects and of the members of archives.
"""

import gc
import os
import resource
import socket
import sys
import threading
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

from modelindex import errors
from modelindex._native import Source
from modelindex.crawler.frames import Channel
from modelindex.inspection.reading import decode, explain
from modelindex.paths import escape_question_marks
from modelindex.storage.folder import Folder, ModelFile
from modelindex.storage.local import LocalFolder

_turn = threading.Lock()
"""Held to decode what the crawl serves. Threads that all have their bytes would swap at every read, for nothing."""


def serve(memory_bytes: int) -> None:
    # Whatever a library prints must not land in the crawl's own output.
    os.dup2(2, 1)
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if sys.platform == "linux" and (soft == resource.RLIM_INFINITY or soft > memory_bytes):
        resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, hard))
    # Decoders build many small objects and few cycles.
    gc.set_threshold(100_000)
    threading.stack_size(2 << 20)  # stacks count against the limit
    with socket.socket(fileno=0) as crawl, suppress(ConnectionError):
        crawl.send(b"\0")
        while descriptors := socket.recv_fds(crawl, 1, 1)[1]:
            threading.Thread(target=_answer, args=[Channel(socket.socket(fileno=descriptors[0]))]).start()


def _answer(channel: Channel) -> None:
    with suppress(EOFError, ConnectionError), channel.socket:
        while True:
            path, is_local, content, at_hand, nominated = channel.receive()
            try:
                with nullcontext() if is_local else _turn:
                    answer = "done", *decode(_open(_Crawl(channel, at_hand), path, is_local, content), nominated)
            except Exception as error:
                fault = explain(error)
                channel.send("failed", type(fault).__name__, str(fault), fault.kind)
            else:
                channel.send(*answer)


def _open(crawl: "_Crawl", path: str, is_local: bool, content: bytes | int) -> ModelFile:
    """`content` is all of a small file, or else its size."""
    place, _, name = path.rpartition("/")
    if isinstance(content, bytes):
        source = Source(content)
    else:
        source = Source.open(path) if is_local else crawl.source(0, content)
    return ModelFile(source, name, LocalFolder(place) if is_local else crawl)


def rebuilt(name: str, message: str, kind: errors.ErrorKind) -> errors.FileError:
    """An error that the other side sent."""
    error: type[errors.FileError] = getattr(errors, name, errors.UnreadableError)
    return error(message, kind=kind)


class _Crawl(Folder):
    """The folder of a file that only the crawl can reach."""

    def __init__(self, channel: Channel, at_hand: dict[str, bytes | None] | None) -> None:
        super().__init__()
        self._channel, self._at_hand = channel, at_hand

    def source(self, number: int, size: int) -> Source:
        return Source.from_callback(size, partial(self._ask, "read", number))

    def _list(self) -> list[str]:
        return sorted(self._at_hand or self._ask("list"))

    def _open(self, name: str) -> Source | None:
        if self._at_hand and "/" not in name:
            if (key := escape_question_marks(name)) not in self._at_hand:
                return None
            if (content := self._at_hand[key]) is not None:
                return Source(content)
        found = self._ask("open", name)
        return self.source(*found) if found else None

    def _ask(self, *question: object) -> Any:
        _turn.release()
        try:
            self._channel.send(*question)
            verdict, *reply = self._channel.receive()
        finally:
            _turn.acquire()
        if verdict == "failed":
            raise rebuilt(*reply)
        return reply[0]


if __name__ == "__main__":
    serve(int(sys.argv[1]))
    os._exit(0)  # without waiting for a decoder that hangs
