"""A model, loaded in its own framework."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import msgspec
import numpy as np

from modelindex.errors import DamagedError, FormatError, FrameworkError, UsageError
from modelindex.formats.paddle.graph import graph_of
from modelindex.formats.paddle.layout import conventional_companions
from modelindex.formats.paddle.model import PARSERS, read_paddle_model
from modelindex.frameworks.probe.feeds import Feed, plausible_feeds
from modelindex.frameworks.probe.values import NamedArray
from modelindex.frameworks.process.launcher import Child, CrashError, Environment, LimitError, MissingError
from modelindex.frameworks.process.pte_inputs import read_arguments, read_test_case
from modelindex.frameworks.process.signature import Signature, signature_of
from modelindex.frameworks.process.trust import require_harmless_look
from modelindex.inspection.reading import read_file
from modelindex.paths import system_path
from modelindex.schema import Artifact
from modelindex.storage import local_path, open_path


@dataclass(frozen=True)
class Loader:
    framework: str
    function: str
    """What the framework's users call."""
    in_child: str
    runs: bool = True


_LITE = Loader("torch", "_load_for_lite_interpreter", "torch_script.Lite")
_CHECKPOINT = Loader("torch", "torch.load", "torch_pickles.Checkpoint", runs=False)
_PROGRAM = Loader("executorch", "_load_for_executorch", "executorch_runtime.Program")
AS_CALLED = Loader("torch", "torch.load", "torch_pickles.AsCalled", runs=False)
STATE_DICT = Loader("torch", "torch.load", "torch_state_dict.StateDict", runs=False)
PICKLES = {name: Loader(name, "pickle.load", "python_pickles.Pickle", runs=False) for name in ("scikit-learn", "numpy")}
LOADERS = {
    "torchscript": Loader("torch", "torch.jit.load", "torch_script.Script"),
    "torch_lite": _LITE,
    "torch_lite_flatbuffer": _LITE,
    "torch_checkpoint": _CHECKPOINT,
    "torch_legacy": _CHECKPOINT,
    "torch_package": Loader("torch", "PackageImporter", "torch_pickles.Package", runs=False),
    "torch_export": Loader("torch", "torch.export.load", "torch_export.Pt2"),
    "etrecord": Loader("executorch", "parse_etrecord", "torch_export.Record"),
    "executorch_pte": _PROGRAM,
    "executorch_bundled": _PROGRAM,
    "paddle_program": Loader("paddle", "load_inference_model", "paddle_programs.Protobuf"),
    "paddle_pir": Loader("paddle", "load_inference_model", "paddle_programs.Pir"),
    "paddle_checkpoint": Loader("paddle", "paddle.load", "paddle_programs.Checkpoint", runs=False),
    "onnx": Loader("onnxruntime", "InferenceSession", "array_runtimes.Session"),
    "ort": Loader("onnxruntime", "InferenceSession", "array_runtimes.Session"),
    "tflite": Loader("litert", "Interpreter", "array_runtimes.Interpreter"),
}


def loader_of(model: Artifact) -> Loader:
    if model.format not in LOADERS:
        what = f"is {model.format}" if model.format else f"is {model.status} ({model.error})"
        raise FormatError(f"{model.path} {what}, for which modelindex has no loader")
    return LOADERS[model.format]


@dataclass
class Run:
    outputs: list[NamedArray]
    values: list[NamedArray]


class Frameworks:
    """A child for each framework, started on first need, and again after it has died."""

    def __init__(self, environment: Environment, sharing: int = 1) -> None:
        self._environment, self._sharing = environment, sharing
        self._children: dict[str, Child] = {}
        self._handles, self._stopped = 0, False
        self.versions: dict[str, str] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._children:
            self._children.popitem()[1].close()

    def stop(self) -> None:
        """From another thread."""
        self._stopped = True
        for child in list(self._children.values()):
            child.kill()

    def child(self, framework: str) -> Child:
        if self._stopped:
            raise MissingError("the work was stopped")
        child = self._children.get(framework)
        if child is None or not child.alive:
            if child:
                child.close()
            child = self._children[framework] = Child(self._environment, self._sharing)
            try:
                self.versions[framework] = child.start(framework)
            except MissingError:
                child.kill()
                raise
        return child

    @contextmanager
    def load(self, artifact: Artifact, trust: bool, loader: Loader | None = None, **manner: object) -> Iterator[Model]:
        """`inference=True` takes a model out of training mode. `unaided=True` makes up for no fault of the loader."""
        loader = loader or loader_of(artifact)
        if not trust:
            require_harmless_look(artifact)
        child = self.child(loader.framework)
        self._handles += 1
        kind = PaddleModel if artifact.format in PARSERS else PteModel if loader is _PROGRAM else Model
        kind = OnnxModel if loader.framework == "onnxruntime" else kind
        where = f"{loader.framework} {self.versions[loader.framework]} failed on {artifact.path}"
        model = kind(artifact, child, self._handles, where)
        with TemporaryDirectory(dir=child.folder) as folder, local_path(system_path(artifact.path), read_file) as path:
            model.call("load", loader=loader.in_child, options=model.options(path, Path(folder)) | manner)
            try:
                yield model
            finally:
                with suppress(FrameworkError):
                    if child.alive:
                        model.call("drop")


class Model:
    def __init__(self, artifact: Artifact, child: Child, handle: int, where: str) -> None:
        self.artifact, self._child, self._handle, self._where = artifact, child, handle, where

    def options(self, path: Path, folder: Path) -> dict[str, object]:
        """What the child's loader takes. `path` is local, and `folder` is this model's own."""
        graphs, pickles = self.artifact.graphs, self.artifact.pickles
        return {
            "path": _linked(path, folder / "model"),
            "graphs": [each.name for each in graphs],
            "pickles": [each.member for each in pickles],
            "mobile": is_mobile(self.artifact),
        }

    def call(self, name: str, **arguments: Any) -> Any:
        try:
            return self._child.call(name, handle=self._handle, **arguments)
        except FrameworkError as error:
            error.where = "" if isinstance(error, MissingError) else self._where
            raise

    def ask(self, question: str, **options: object) -> Any:
        return self.call("ask", question=question, options=options)

    def methods(self) -> list[str]:
        return list(self.ask("methods"))

    def signature(self, method: str | None = None) -> Signature:
        return msgspec.convert(self.ask("describe", method=method), Signature)

    def recorded(self, method: str) -> tuple[dict[str, NamedArray], list[NamedArray]]:
        """The inputs that the file holds, by name, and the outputs that it says they give."""
        found = self.ask("recorded", method=method)
        return {value.name: value for value in _receive(found.get("inputs", {}))}, _receive(found.get("outputs", {}))

    def tensors(self) -> list[NamedArray]:
        return _receive(self.ask("tensors"))

    def run(self, signature: Signature, feeds: Sequence[NamedArray], names: Sequence[str] = ()) -> Run:
        """The outputs, and the named variables."""
        run = self._run(signature.method, self._send(feeds), list(names))
        operators = {variable.name: variable.operator for variable in signature.unlisted + signature.variables}
        for value in run.outputs + run.values:
            value.operator = operators.get(value.name)
        return run

    def run_with_any_input(
        self, signature: Signature, feed: Feed, otherwise: str, names: Sequence[str] = ()
    ) -> tuple[list[NamedArray], Run] | None:
        """With its own inputs, or `otherwise` ones or random. None if shapes had to be guessed, and no guess fits."""
        recorded, _ = self.recorded(signature.method)
        feed = feed.by_default("recorded" if recorded and not feed.reshapes else otherwise)
        for feeds, guessed in plausible_feeds(signature.inputs, feed, recorded, self.artifact.tensors):
            try:
                return feeds, self.run(signature, feeds, names)
            except FrameworkError as error:
                if not guessed or isinstance(error, CrashError | LimitError):
                    raise
        return None

    def _run(self, method: str, feeds: dict[str, object], names: list[str]) -> Run:
        answer = self.ask("run", method=method, feeds=feeds, names=names)
        return Run(_receive(answer["outputs"]), _receive(answer.get("values", {})))

    def _send(self, feeds: Sequence[NamedArray]) -> dict[str, object]:
        sent: dict[str, object] = {}
        for place, value in enumerate(feeds):
            file = self._child.folder / f"feed-{place}"
            value.array.tofile(file)
            layout = {"stored": value.array.dtype.name, "dtype": value.dtype, "shape": value.shape, "lod": value.lod}
            sent[value.name] = {"file": str(file), **layout}
        return sent


class OnnxModel(Model):
    def options(self, path: Path, folder: Path) -> dict[str, object]:
        """External data is looked for beside the model, so the link is to its folder."""
        return {"path": str(Path(_linked(path.parent, folder / "beside"), path.name))}


class PteModel(Model):
    def options(self, path: Path, folder: Path) -> dict[str, object]:
        bundled, is_sound = self.artifact.format == "executorch_bundled", bool(self.artifact.graphs)
        data_files = [path.parent / system_path(name) for name in noted(self.artifact, "data_file")]
        return {
            "path": _linked(path, folder / "model"),
            "bundled": bundled,
            "data_files": [_linked(file, folder / f"data-{place}") for place, file in enumerate(data_files)],
            "arguments": read_arguments(open_path(self.artifact.path).source, bundled) if is_sound else {},
        }

    def recorded(self, method: str) -> tuple[dict[str, NamedArray], list[NamedArray]]:
        if self.artifact.format != "executorch_bundled":
            return {}, []
        return read_test_case(open_path(self.artifact.path).source, method)


class PaddleModel(Model):
    @cached_property
    def _signature(self) -> Signature:
        return paddle_signature(self.artifact)

    def options(self, path: Path, folder: Path) -> dict[str, object]:
        """Every layout becomes the one that `load_inference_model` reads, in a folder that holds nothing else."""
        prefix = folder / "model"
        prefix.with_suffix(".json" if self.artifact.format == "paddle_pir" else ".pdmodel").symlink_to(path)
        params = prefix.with_suffix(".pdiparams")
        try:
            model = read_paddle_model(path)
        except DamagedError:  # it is trusted: Paddle gets the files as they are
            beside = (path.with_name(name) for name in conventional_companions(path.name))
            if found := next((file for file in beside if file.is_file()), None):
                params.symlink_to(found)
        else:
            if model.params_layout == "absent":
                raise UsageError("the program was saved without its weights")
            params.write_bytes(model.params_bytes())
        return {"prefix": str(prefix)}

    def methods(self) -> list[str]:
        return [self._signature.method]

    def signature(self, method: str | None = None) -> Signature:
        if method not in (None, *self.methods()):
            raise UsageError("a Paddle program is one method: leave out --method, and name that method's file")
        return self._signature

    def recorded(self, method: str) -> tuple[dict[str, NamedArray], list[NamedArray]]:
        return {}, []

    def _run(self, method: str, feeds: dict[str, object], names: list[str]) -> Run:
        places = self._signature.places
        outputs = [name for name in self._signature.outputs if name in places]
        fetches = list(dict.fromkeys(places[name] for name in outputs + names))
        answers = self.ask("run", feeds=feeds, fetches=fetches)
        found = {place: _value("", array) for place, array in zip(fetches, answers, strict=True) if array}

        def values(wanted: list[str]) -> list[NamedArray]:
            return [NamedArray(name, each.dtype, each.array) for name in wanted if (each := found.get(places[name]))]

        return Run(values(outputs), values(names))


def paddle_signature(artifact: Artifact) -> Signature:
    program = PARSERS[str(artifact.format)](open_path(artifact.path).source)
    return signature_of(graph_of(program), by_position=artifact.format == "paddle_pir")


def is_mobile(artifact: Artifact) -> bool:
    return bool(artifact.bytecode_version or artifact.mobile_optimized)


def noted(artifact: Artifact, key: str) -> list[str]:
    return [row.value for row in artifact.metadata if row.key == key]


def _linked(file: Path, link: Path) -> str:
    """A plain name for a file: loaders take no path that is not UTF-8, and some go by its suffix."""
    link.symlink_to(file)
    return str(link)


def _receive(arrays: Mapping[str, Any]) -> list[NamedArray]:
    return [_value(name, array) for name, array in arrays.items()]


def _value(name: str, sent: Mapping[str, Any]) -> NamedArray:
    array = np.fromfile(sent["file"], sent["stored"]).reshape(sent["shape"])
    Path(sent["file"]).unlink()
    return NamedArray(name, sent["dtype"], array)
