"""Ask another Python what its frameworks can load."""

import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec

from modelindex.checks.imports import as_in_python_3, standing
from modelindex.checks.runtimes.facts import (
    DUMP_VERSION,
    FRAMEWORKS,
    Dump,
    Facts,
    Framework,
    LoaderName,
    loader_names,
)
from modelindex.errors import FrameworkError, UsageError
from modelindex.frameworks.process.launcher import Child, Environment
from modelindex.paths import PathLike
from modelindex.warehouse.views import connect

_SCRIPT = Path(__file__).with_name("describe_runtime.py")
_DEADLINE_SECONDS = 600
_UNPICKLING = ("torch", "scikit-learn", "numpy")


def imported_names(warehouse: PathLike | None) -> list[str]:
    """The globals of the fleet's pickles. Python's own need no look, and those that reach the system get none."""
    with connect(warehouse) as connection:
        rows = connection.execute(
            """SELECT DISTINCT name FROM stored.imports SEMI JOIN (FROM stored.live_artifacts
               WHERE format IN ('pickle', 'torch_checkpoint', 'torch_legacy')) USING (entry)"""
        ).fetchall()
    names = {as_in_python_3(name) for (name,) in rows if standing(name) in ("allowed", "unlisted")}
    return sorted(name for name in names if name.partition(".")[0] not in sys.stdlib_module_names)


def dump_runtime(
    python: str, loaders: Sequence[LoaderName], imports: Sequence[str], names: Sequence[str] = ()
) -> tuple[Dump, list[str]]:
    """Describe the named loaders, or all that work in `python`, once it has imported `imports`. It resolves `names`.

    The list says why an installed framework that was not named is left out.
    """
    if unknown := [name for name in loaders if name not in FRAMEWORKS]:
        raise UsageError(f"--loader takes one of {', '.join(FRAMEWORKS)}, not {unknown[0]!r}")
    frameworks = dict.fromkeys(FRAMEWORKS[name] for name in loaders or FRAMEWORKS)
    found, failures = [], []
    for framework in frameworks:
        try:
            found += [facts] if (facts := describe(python, framework, imports, names)) else []
        except UsageError as error:
            failures.append(str(error))
    if failures and (loaders or not found):
        raise UsageError(failures[0])
    available = loader_names(*found)
    if missing := [name for name in loaders if name not in available]:
        raise UsageError(f"{python} has no {missing[0]}")
    if not found:
        raise UsageError(f"{python} has none of {', '.join(frameworks)}; pass the Python that does with --python")
    return Dump(DUMP_VERSION, found, list(dict.fromkeys(loaders))), failures


def describe(python: str, framework: Framework, imports: Sequence[str] = (), names: Sequence[str] = ()) -> Facts | None:
    """None if the framework is not installed. Each gets a process, as some cannot be imported together."""
    with Child(Environment(python, timeout=_DEADLINE_SECONDS)) as child:
        output = child.folder / "facts.json"
        arguments = [str(_SCRIPT), str(output), "--framework", framework, *(f"--import={m}" for m in imports)]
        if names and framework in _UNPICKLING:
            (child.folder / "names.json").write_bytes(msgspec.json.encode(names))
            arguments.append(f"--names={child.folder / 'names.json'}")
        try:
            child.call("run_script", arguments=arguments)
        except FrameworkError as error:
            raise UsageError(f"{python} could not describe {framework}: {error}") from None
        return next(iter(msgspec.json.decode(output.read_bytes(), type=Dump).frameworks), None)
