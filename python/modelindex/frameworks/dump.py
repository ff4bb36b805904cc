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
from modelindex.frameworks.launcher import Child, Environment

_SCRIPT = Path(__file__).with_name("describe_runtime.py")
_DEADLINE_SECONDS = 600


def dump_runtime(python: str, loaders: Sequence[LoaderName] = (), imports: Sequence[str] = ()) -> Dump:
    """Describe the named loaders, or all that `python` has, once it has imported `imports`."""
    frameworks = dict.fromkeys(FRAMEWORKS[name] for name in loaders or FRAMEWORKS)
    found = [facts for framework in frameworks if (facts := describe(python, framework, imports))]
    available = [name for facts in found for name in loader_names(facts)]
    if missing := [name for name in loaders if name not in available]:
        raise UsageError(f"{python} has no {missing[0]}")
    if not found:
        raise UsageError(f"{python} has none of {', '.join(frameworks)}; pass the Python that does with --python")
    return Dump(DUMP_VERSION, found, list(dict.fromkeys(loaders)) or available)


def describe(python: str, framework: Framework, imports: Sequence[str] = ()) -> Facts | None:
    """None if the framework is not installed. Each gets a process, as some cannot be imported together."""
    with Child(Environment(python, timeout=_DEADLINE_SECONDS)) as child:
        output = child.folder / "facts.json"
        arguments = [str(_SCRIPT), str(output), "--framework", framework, *(f"--import={m}" for m in imports)]
        try:
            child.call("run_script", arguments=arguments)
        except FrameworkError as error:
            raise UsageError(
                f"{python} could not describe {framework}: {error}."
                " --loader leaves out the frameworks that you do not use"
            ) from None
        facts: Facts | None = msgspec.json.decode(output.read_bytes(), type=Facts | None)
        return facts
