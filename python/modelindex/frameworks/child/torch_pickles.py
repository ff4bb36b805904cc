"""What torch unpickles: checkpoints and packages."""

from __future__ import annotations

import importlib
import inspect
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
