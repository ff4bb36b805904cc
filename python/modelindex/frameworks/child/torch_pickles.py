"""What torch unpickles: checkpoints and packages."""

from __future__ import annotations

import importlib
import inspect
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch

from .torch_values import send_values
from .wire import Json, UnavailableError, leaves


class Checkpoint:
    def __init__(self, path: str, **_: object) -> None:
        # The parent has held the file's globals against its allow list, which knows numpy and whole modules too.
        options = {"weights_only": False} if "weights_only" in inspect.signature(torch.load).parameters else {}
        with Path(path).open("rb") as file:
            try:
                self.content = torch.load(file, map_location="cpu", **options)
            except UnicodeDecodeError:  # Python 2 wrote it, with numpy arrays as strings
                file.seek(0)
                self.content = torch.load(file, map_location="cpu", encoding="latin1", **options)

    def tensors(self) -> dict[str, Json]:
        found: dict[str, Json] = {}
        for name, leaf in leaves("", self.content):
            content: Any = dict(leaf.state_dict()) if isinstance(leaf, torch.nn.Module) else leaf
            if name or isinstance(content, (dict, torch.Tensor)):
                found.update(send_values(name, content))
        return found

    def rewrite(self, output: str) -> None:
        torch.save(self.content, output, _use_new_zipfile_serialization=True)


class AsCalled:
    """The very call that `check` judges."""

    def __init__(self, path: str, arguments: dict[str, Any], safe_globals: list[str], **_: object) -> None:
        taken = inspect.signature(torch.load).parameters
        arguments = {name: value for name, value in arguments.items() if name in taken}
        if torch.backends.cuda.is_built():  # its GPUs are hidden from this process
            arguments.setdefault("map_location", {f"cuda:{index}": "cpu" for index in range(64)})
        with ExitStack() as stack:
            if safe_globals and hasattr(torch.serialization, "add_safe_globals"):
                stack.callback(torch.serialization.add_safe_globals, torch.serialization.get_safe_globals())
                stack.callback(torch.serialization.clear_safe_globals)
                torch.serialization.add_safe_globals(list(map(_safe_global, safe_globals)))
            torch.load(stack.enter_context(Path(path).open("rb")), **arguments)


def _safe_global(name: str) -> object:
    module, _, attribute = name.rpartition(".")
    found = getattr(importlib.import_module(module), attribute)
    own_name = f"{getattr(found, '__module__', '')}.{getattr(found, '__qualname__', '')}"
    return found if own_name == name else (found, name)


class Package:
    def __init__(self, path: str, pickles: list[str], **_: object) -> None:
        try:
            importer = importlib.import_module("torch.package").PackageImporter(path)
        except ImportError:
            raise UnavailableError(f"torch {torch.__version__} has no torch.package") from None
        for member in pickles:
            package, _slash, resource = member.rpartition("/")
            if not member.startswith(".data/"):
                importer.load_pickle(package.replace("/", "."), resource, map_location="cpu")
