"""The child's loop: a line of JSON in, a line of JSON out."""

from __future__ import annotations

import importlib
import importlib.util
import json
import os
import resource
import runpy
import signal
import sys
import warnings
from contextlib import suppress
from typing import Any

from .wire import litert_package

_GRACE_SECONDS = 5


class Server:
    def __init__(self) -> None:
        self.models: dict[int, Any] = {}

    def limit(self, memory_bytes: int) -> None:
        # Not the address space: a CUDA build maps gigabytes of libraries that it never touches.
        for limit, value in ((resource.RLIMIT_DATA, memory_bytes), (resource.RLIMIT_CORE, 0)):
            with suppress(ValueError):  # the system's own limit is lower
                resource.setrlimit(limit, (value, value))

    def start(self, framework: str, imports: list[str]) -> str | None:
        """The framework's version, or None if it is not installed."""
        needed = ["torch", framework] if framework == "executorch" else [framework]
        if framework == "scikit-learn":
            needed = ["sklearn"]
        if framework == "litert":
            needed = [litert_package()]
        if not all(map(importlib.util.find_spec, needed)):
            return None
        modules = [importlib.import_module(name) for name in needed + imports]
        if framework == "executorch":
            return str(importlib.import_module("importlib.metadata").version(framework))
        return str(modules[0].__version__)

    def load(self, handle: int, loader: str, options: dict[str, Any]) -> None:
        module, _, name = loader.partition(".")
        self.models[handle] = getattr(importlib.import_module("." + module, __package__), name)(**options)

    def ask(self, handle: int, question: str, options: dict[str, Any]) -> Any:
        return getattr(self.models[handle], question)(**options)

    def drop(self, handle: int) -> None:
        del self.models[handle]

    def run_script(self, arguments: list[str]) -> None:
        sys.argv = arguments
        runpy.run_path(arguments[0])["main"]()


def main() -> None:
    # Frameworks print, and a model may read: both get other streams than the conversation's.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    warnings.simplefilter("ignore")
    server = Server()
    for line in requests:
        request = json.loads(line)
        signal.alarm(int(request["seconds"]) + _GRACE_SECONDS)  # in case the parent is gone by then
        try:
            answer = {"result": getattr(server, request["call"])(**request["arguments"])}
        except Exception as error:
            answer = {"error": type(error).__name__, "text": str(error).encode(errors="replace").decode()}
        signal.alarm(0)
        answers.write(json.dumps(answer).encode() + b"\n")
        answers.flush()
    os._exit(0)  # frameworks are slow to shut down
