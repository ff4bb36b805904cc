"""From what a user types after `--runtime` to a runtime."""

import os
import re
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from modelindex.checks.reading import read_text
from modelindex.checks.runtimes.facts import (
    ANY_ARGUMENTS,
    DUMP_VERSION,
    FORMATS,
    FRAMEWORKS,
    Dump,
    Facts,
    Loader,
    LoaderName,
    Runtime,
    loader_names,
    loaders_of,
    series_of,
)
from modelindex.checks.runtimes.load_calls import call_of
from modelindex.checks.runtimes.releases import runtimes_of
from modelindex.checks.runtimes.selection import read_selection
from modelindex.errors import UsageError

_RELEASE = re.compile(r"(?P<loader>[a-z][\w-]*)\s*==?\s*v?(?P<release>[^:\s]+)\s*(?::(?P<selection>.+))?", re.I)
_PACKAGES = {"paddlepaddle": "paddle", "pytorch": "torch", "ai-edge-litert": "litert", "sklearn": "scikit-learn"}
_LOADERS: dict[str, LoaderName] = {name: name for name in FRAMEWORKS} | _PACKAGES


class _Extension(msgspec.Struct, forbid_unknown_fields=True, rename="kebab"):
    """A release or a dump, with what an app links on top of it and how it calls `torch.load`."""

    extends: str
    operators: list[str] = []
    classes: list[str] = []
    backends: list[str] = []
    weights_only: bool | None = None
    safe_globals: tuple[str, ...] = ()
    map_location: str | None = None


def resolve_runtime(spec: str, folder: Path = Path()) -> Runtime:
    """The runtime named by `torch-lite==1.10`, `torch-lite==1.10:ops.yaml` or a path, which is relative to `folder`."""
    spec = spec.strip()
    path = folder / Path(spec).expanduser()
    if spec and os.path.exists(path):  # noqa: PTH110 - Path.exists raises on a name that is too long
        return _from_file(spec, path)
    named = _RELEASE.fullmatch(spec)
    if not named:
        raise UsageError(
            f"the runtime {spec!r} is neither a file nor a release such as torch-lite==1.13; "
            "`modelindex runtime list` shows the releases"
        )
    runtime = _release(named["loader"], named["release"])
    if not named["selection"]:
        return runtime
    (loader,) = runtime.loaders
    if loader.name not in ("torch-lite", "executorch"):
        raise UsageError(f"{spec}: only torch-lite and executorch have selective builds")
    path = folder / Path(named["selection"]).expanduser()
    written_for, selection = read_selection(_parse(read_text(path, "runtime file"), path), path, loader.name)
    if written_for != loader.name:
        raise UsageError(f"{path} lists the operators of a build of {written_for}, not of {loader.name}")
    return Runtime(f"{runtime.name}:{named['selection']}", [replace(loader, selection=selection)])


def _release(name: str, release: str) -> Runtime:
    loader = _LOADERS.get(name.lower().replace("_", "-"))
    if loader is None:
        raise UsageError(f"there is no runtime called {name!r}; there are {', '.join(FRAMEWORKS)}")
    known = runtimes_of(loader)
    if series_of(release) not in known:
        raise UsageError(
            f"there are no facts on {loader}=={release}, only on {', '.join(known)}. For another release, install it "
            "and pass the file that `modelindex runtime dump --python PATH -o FILE` writes"
        )
    runtime = known[series_of(release)]
    if loader == "torch" and release.lower().endswith("+cpu"):
        (full,) = runtime.loaders
        return Runtime(f"{runtime.name}+cpu", [replace(full, facts=replace(full.facts, devices=["cpu"]))])
    return runtime


def _from_file(name: str, path: Path) -> Runtime:
    text = read_text(path, "runtime file")
    try:
        if '"modelindex_runtime"' in text:
            return Runtime(name, _dumped(msgspec.json.decode(text), path))
        document = _parse(text, path)
        if isinstance(document, dict) and document.keys() & {"extends", "backends", "classes"}:
            given = {key: value for key, value in document.items() if value is not None}
            return Runtime(name, _extended(msgspec.convert(given, _Extension), path))
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not a valid runtime file: {error}") from None
    loader, selection = read_selection(document, path, "torch-lite")
    return Runtime(name, [Loader(loader, Facts(framework=FRAMEWORKS[loader]), FORMATS[loader], selection)])


def _dumped(document: Any, path: Path) -> list[Loader]:
    if isinstance(document, dict) and document.get("modelindex_runtime") != DUMP_VERSION:
        raise UsageError(f"{path} was written by another version of modelindex; run `modelindex runtime dump` again")
    dump = msgspec.convert(document, Dump)
    available = loader_names(*dump.frameworks)
    if not available:
        raise UsageError(f"{path} describes no framework: the Python that wrote it had none")
    if not set(dump.loaders) <= set(available):
        raise UsageError(f"{path} is not a valid runtime file: `loaders` must name loaders of its `frameworks`")
    return loaders_of(map(_completed, dump.frameworks), dump.loaders or available)


def _completed(facts: Facts) -> Facts:
    """A dump resolves only the names that it was asked about, and an older one lacks the later probes."""
    if facts.framework not in ("torch", "executorch", "paddle"):
        return facts
    if (runtime := runtimes_of(facts.framework).get(series_of(facts.release or ""))) is None:
        return facts
    known = runtime.loaders[0].facts
    return replace(
        facts,
        imports=(known.imports or {}) | (facts.imports or {}),
        safe_globals=facts.safe_globals or known.safe_globals,
        opcodes=facts.opcodes or known.opcodes,
        features=known.features | facts.features,
    )


def _extended(extension: _Extension, path: Path) -> list[Loader]:
    base = extension.extends.strip()
    if (named := _RELEASE.fullmatch(base)) and not named["selection"]:
        loaders = _release(named["loader"], named["release"]).loaders
    elif base.endswith(".json"):
        loaders = _dumped(msgspec.json.decode(read_text(path.parent / base, "runtime file")), path.parent / base)
    else:
        raise UsageError(f"{path}: `extends` must be a release such as executorch==1.4, or a dump, not {base!r}")
    return [_with(extension, loader) for loader in loaders]


def _with(extension: _Extension, loader: Loader) -> Loader:
    base = loader.facts
    facts = replace(
        base,
        operators=base.operators and dict.fromkeys(extension.operators, ANY_ARGUMENTS) | base.operators,
        classes=base.classes and [*base.classes, *extension.classes],
        backends=base.backends and [*base.backends, *extension.backends],
    )
    return replace(loader, facts=facts, call=call_of(extension))


def _parse(text: str, path: Path) -> Any:
    import yaml

    try:
        return yaml.safe_load(text)  # the C loader overflows its stack on deep nesting
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}," if error.problem_mark else ""
        raise UsageError(f"{path}{line} is not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise UsageError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply to be a runtime file") from None
