"""How every framework is started: in a child with limits, a scrubbed environment and a folder of its own."""

from __future__ import annotations

import json
import os
import select
import shutil
import signal
import site
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, Self, cast

import msgspec

from modelindex.errors import FrameworkError, UsageError
from modelindex.frameworks.process.messages import cause_of, logged_causes
from modelindex.jobs import count_jobs
from modelindex.paths import PathLike

DEFAULT_TIMEOUT = 300.0
_SECONDS_TO_IMPORT = 300.0
_PACKAGES = {"paddle": "paddlepaddle setuptools", "litert": "ai-edge-litert"}
_KEPT = ("PATH", "LANG", "LC_ALL", "LC_CTYPE", "CONDA_PREFIX", "PYENV_ROOT", "PYENV_VERSION", "PYTHONNOUSERSITE")
_KEPT_PATH_LISTS = ("PYTHONPATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
_OUT_OF_MEMORY = ("MemoryError", "bad_alloc", "can't allocate memory", "Cannot allocate memory", "Fail to alloc memory")
_LOG_TAIL_BYTES = 1 << 16
# The import path loses its first entry again, so that no file in the child's folder or in ours shadows a module.
_BOOTSTRAP = (
    "import sys; sys.path.insert(0, sys.argv[1]); import child; del sys.path[:2]; import child.serve as s; s.main()"
)


class MissingError(FrameworkError):
    """The environment lacks a framework or a part of one. That says nothing about a model."""


class CrashError(FrameworkError):
    """The framework's process died."""


class LimitError(FrameworkError):
    """The framework went past the time or memory limit."""


@dataclass(frozen=True)
class Environment:
    """Where frameworks run, and within which limits."""

    python: PathLike | None = None
    """An interpreter, or the folder of an environment. By default $MODELINDEX_PYTHON, or this one."""
    timeout: float = DEFAULT_TIMEOUT
    """Seconds for each step, such as loading a model or running it."""
    memory: float | None = None
    """GiB for each child. By default, the children share three quarters of the machine's."""
    imports: Sequence[str] = ()
    """Modules that register custom operators."""

    def __post_init__(self) -> None:
        if not (0 < self.timeout < 1e9 and (self.memory is None or 0 < self.memory < 1e9)):
            raise UsageError("--timeout and --memory must be numbers above 0")

    def interpreter(self) -> str:
        named = Path(self.python or os.environ.get("MODELINDEX_PYTHON") or sys.executable).expanduser()
        found = shutil.which(named / "bin/python" if named.is_dir() else named)
        if found is None:
            raise UsageError(f"cannot run {named}: give --python an interpreter, or the folder of an environment")
        return str(Path(found).absolute())  # not resolved: a virtual environment's Python is a link


class _Answer(msgspec.Struct):
    result: Any = None
    error: str | None = None
    text: str = ""


class Child:
    """A Python process that answers the calls of `child/serve.py`. `sharing` children run side by side."""

    def __init__(self, environment: Environment, sharing: int = 1) -> None:
        self._environment, self._python = environment, environment.interpreter()
        machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
        self._gibibytes = environment.memory or max(2.0, 0.75 * machine / sharing)
        self._temporary = TemporaryDirectory(prefix="modelindex-", ignore_cleanup_errors=True)
        self.folder = Path(self._temporary.name)
        self._log = (self.folder / "log").open("a+b")
        try:
            self._process = subprocess.Popen(
                [self._python, "-c", _BOOTSTRAP, str(Path(__file__).parents[1])],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                cwd=self.folder,
                env=_scrubbed(self.folder, threads=max(1, count_jobs() // sharing)),
                start_new_session=True,
            )
        except OSError as error:
            self._log.close()
            self._temporary.cleanup()
            raise UsageError(f"cannot run {self._python}: {error.strerror}") from None
        self._requests, self._answers = cast(IO[bytes], self._process.stdin), cast(IO[bytes], self._process.stdout)
        try:
            self.call("limit", _SECONDS_TO_IMPORT, memory_bytes=int(self._gibibytes * 2**30))
        except FrameworkError as error:
            self.close()
            raise UsageError(f"{self._python} is no working Python 3.7 or later: {error}") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def alive(self) -> bool:
        return self._process.returncode is None

    def start(self, framework: str) -> str:
        """Import a framework, and give its version."""
        try:
            version = self.call("start", _SECONDS_TO_IMPORT, framework=framework, imports=self._environment.imports)
        except FrameworkError as error:
            limit = f" within {self._gibibytes:.3g} GiB" if self._environment.memory else ""
            raise MissingError(f"{self._python} cannot import {framework}{limit}: {error}") from None
        if version is None:
            packages = _PACKAGES.get(framework, framework)
            raise MissingError(
                f"{framework} is not installed: run `{self._python} -m pip install {packages}`,"
                " or name a Python that has it with --python"
            )
        return str(version)

    def call(self, name: str, seconds: float | None = None, **arguments: object) -> Any:
        seconds = seconds or self._environment.timeout
        self._log.truncate(0)
        with suppress(BrokenPipeError):
            self._requests.write(_encode({"call": name, "seconds": seconds, "arguments": arguments}) + b"\n")
            self._requests.flush()
        waiting = select.poll()
        waiting.register(self._answers, select.POLLIN)
        if not waiting.poll(min(seconds * 1000, 2**31 - 1)):
            self.kill()
            raise LimitError(f"it took more than {seconds:g} seconds; --timeout allows more")
        try:
            answer = msgspec.json.decode(self._answers.readline(), type=_Answer)
        except msgspec.DecodeError:
            raise self._death() from None
        if answer.error:
            raise self._failure(answer.error, answer.text)
        return answer.result

    def kill(self) -> None:
        """With whatever it has started."""
        if self.alive:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def close(self) -> None:
        self.kill()
        with suppress(BrokenPipeError):
            self._requests.close()
        self._answers.close()
        self._log.close()
        self._temporary.cleanup()

    def _failure(self, kind: str, text: str) -> Exception:
        if any(sign in f"{kind} {text}" for sign in _OUT_OF_MEMORY):
            self.kill()
            return self._out_of_memory()
        if kind in ("UnavailableError", "RequestError"):
            return (MissingError if kind == "UnavailableError" else UsageError)(cause_of(text))
        cause = cause_of(text)
        if kind not in ("RuntimeError", "ValueError", "Error") or not cause:
            cause = f"{kind}: {cause}".removesuffix(": ")
        return FrameworkError(": ".join(filter(None, [cause, logged_causes(self._logged())])))

    def _death(self) -> FrameworkError:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        self.kill()
        code, log = self._process.returncode, self._logged()
        if code == -signal.SIGKILL:
            return LimitError("its process was killed, as the system does when memory runs out")
        if any(sign in log for sign in _OUT_OF_MEMORY):
            return self._out_of_memory()
        how = signal.strsignal(-code) if code < 0 else f"exit code {code}"
        last_words = logged_causes(log) or (cause_of(log.strip().rpartition("\n")[2]) if code > 0 else "")
        return CrashError(f"its process crashed ({how})" + (f": {last_words}" if last_words else ""))

    def _out_of_memory(self) -> LimitError:
        return LimitError(f"it needs more than {self._gibibytes:.3g} GiB of memory; --memory allows more")

    def _logged(self) -> str:
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
        return self._log.read().decode(errors="replace")


def _encode(request: object) -> bytes:
    """With Python's own encoder, which can carry a file name that is not UTF-8."""
    return json.dumps(request).encode()


def _scrubbed(folder: Path, threads: int) -> dict[str, str]:
    """What an interpreter needs to find its packages, and no tokens, proxies or credentials."""
    path_lists = {
        name: os.pathsep.join(str(Path(entry).absolute()) for entry in os.environ[name].split(os.pathsep) if entry)
        for name in _KEPT_PATH_LISTS
        if name in os.environ
    }
    return {
        **{name: os.environ[name] for name in _KEPT if name in os.environ},
        **path_lists,
        **dict.fromkeys(("HOME", "TMPDIR"), str(folder)),
        **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads)),
        "PYTHONUSERBASE": site.getuserbase(),
        "CUDA_VISIBLE_DEVICES": "",
        "ORT_DISABLE_TELEMETRY": "1",
    }
