"""Ask another Python what its frameworks can load."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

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

_SCRIPT = Path(__file__).with_name("describe_runtime.py")
_DEADLINE_SECONDS = 600


def dump_runtime(python: str, loaders: Sequence[LoaderName], imports: Sequence[str]) -> tuple[Dump, list[str]]:
    """Describe the named loaders, or all that work in `python`, once it has imported `imports`.

    The list says why an installed framework that was not named is left out.
    """
    if unknown := [name for name in loaders if name not in FRAMEWORKS]:
        raise UsageError(f"--loader takes one of {', '.join(FRAMEWORKS)}, not {unknown[0]!r}")
    frameworks = dict.fromkeys(FRAMEWORKS[name] for name in loaders or FRAMEWORKS)
    found, failures = [], []
    for framework in frameworks:
        try:
            found += [facts] if (facts := describe(python, framework, imports)) else []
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


def describe(python: str, framework: Framework, imports: Sequence[str] = ()) -> Facts | None:
    """None if the framework is not installed. Each gets a process, as some cannot be imported together."""
    with Child(Environment(python, timeout=_DEADLINE_SECONDS)) as child:
        output = child.folder / "facts.json"
        arguments = [str(_SCRIPT), str(output), "--framework", framework, *(f"--import={m}" for m in imports)]
        try:
            child.call("run_script", arguments=arguments)
        except FrameworkError as error:
            raise UsageError(f"{python} could not describe {framework}: {error}") from None
        return next(iter(msgspec.json.decode(output.read_bytes(), type=Dump).frameworks), None)
