"""`fix`: write a repaired copy of a model, once it is shown to compute what the original does."""

import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from pathlib import Path
from tempfile import TemporaryDirectory

from modelindex.checks.check import check
from modelindex.checks.context import narrow_policy
from modelindex.checks.findings import Conversion, Finding
from modelindex.checks.policy import load_policy
from modelindex.checks.runtimes.load_calls import CHECKPOINTS
from modelindex.errors import FormatError, FrameworkError, UsageError
from modelindex.frameworks.fix import paddle as paddle_repair
from modelindex.frameworks.fix import torch as torch_repair
from modelindex.frameworks.fix.repair import SCRIPT_FORMATS, FixOptions, Remedy, Repair
from modelindex.frameworks.probe.feeds import Feed
from modelindex.frameworks.process.launcher import Environment
from modelindex.frameworks.process.loading import Frameworks
from modelindex.inspection.inspect import inspect
from modelindex.inspection.reading import read_file
from modelindex.outputs import Kept, require_replaceable
from modelindex.paths import PathLike, spell, system_path
from modelindex.schema import Artifact
from modelindex.storage import open_path
from modelindex.storage.urls import Url, path_or_url
from modelindex.storage.writing import replacing

_REPAIRS: dict[str, Callable[[Artifact, Remedy, Path, FixOptions], Repair]] = {
    **dict.fromkeys(SCRIPT_FORMATS, torch_repair.rewrite_script),
    **dict.fromkeys(CHECKPOINTS, torch_repair.rewrite_checkpoint),
    "paddle_program": paddle_repair.rewrite_program,
    "paddle_pir": paddle_repair.rewrite_program,
}


@dataclass
class Fix(Repair):
    files: list[str] = field(default_factory=list)
    gone: list[Finding] = field(default_factory=list)
    """What `check` finds in the original, and not in the copy."""
    remaining: list[Finding] = field(default_factory=list)
    """What it finds in the copy."""
    new: list[Finding] = field(default_factory=list)
    """Those of `remaining` that the original does not have."""
    old_size_bytes: int = 0
    new_size_bytes: int = 0
    """Both with their companions."""

    @property
    def has_grown(self) -> bool:
        """By more than bytecode and the optimizer's code account for."""
        return self.new_size_bytes - self.old_size_bytes > max(self.old_size_bytes / 10, 4096)


def fix(
    path: PathLike,
    output: PathLike,
    *,
    force: bool = False,
    optimize: bool = False,
    lite: bool = False,
    bytecode: int | None = None,
    strip_debug: bool = False,
    state_dict: bool = False,
    deduplicate: bool = False,
    strip_inputs: bool = False,
    feeds: Sequence[str] = (),
    fetches: Sequence[str] = (),
    inputs: Feed | None = None,
    compare: bool = True,
    tolerance: float | None = None,
    runtimes: str | Iterable[str] = (),
    config: PathLike | None = None,
    environment: Environment | None = None,
    trust: bool = False,
) -> Fix:
    """Apply the named remedies, or else those that `check` names. `inputs` are what both models are compared on.

    No file is replaced without `force`, and then only a model other than the input.
    """
    artifact = inspect(path)
    runtimes = [runtimes] if isinstance(runtimes, str) else list(runtimes)
    policy = narrow_policy(load_policy(config), artifact.path)  # the copy is to take the original's place

    def findings(model: PathLike) -> list[Finding]:
        return [each for each in check([model], runtimes=runtimes, config=policy).findings if each.path == spell(model)]

    before = findings(system_path(artifact.path))
    if artifact.format not in _REPAIRS:
        raise FormatError(
            f"fix has no remedy for {artifact.path} ({artifact.format or artifact.status}){_advice(before)}"
        )
    conversion = Conversion(optimize, lite, bytecode, strip_debug, state_dict, deduplicate, strip_inputs)
    if conversion == Conversion() and artifact.framework == "torch" and not (feeds or fetches):
        conversion = reduce(or_, (each.conversion for each in before if each.conversion), conversion)
        if conversion == Conversion() and artifact.format != "torch_legacy":
            wanted = "--optimize, --lite or --bytecode N" if artifact.format in SCRIPT_FORMATS else "--state-dict"
            raise UsageError(f"check names no remedy that fix has for {artifact.path}: pass {wanted}{_advice(before)}")
    remedy = Remedy(conversion, tuple(feeds), tuple(fetches))
    remedy.require_fit(artifact)
    names = paddle_repair.files_for(output, artifact) if artifact.framework == "paddle" else [Path(output)]
    targets = list(map(path_or_url, names))
    _require_other_files(targets, artifact, inputs or Feed())
    _require_free(targets, force)
    with Frameworks(environment or Environment()) as frameworks, TemporaryDirectory(prefix="modelindex-") as folder:
        # torch names the zip's top folder after the file, and takes no name that is not UTF-8.
        drafts = [Path(folder, target.name.encode(errors="replace").decode()) for target in targets]
        options = FixOptions(frameworks, trust, inputs or Feed(), compare, tolerance)
        try:
            repair = _REPAIRS[artifact.format](artifact, remedy, drafts[0], options)
        except FrameworkError as error:
            error.where = error.where.replace(spell(drafts[0]), "the new model, so nothing was written")
            raise
        _require_free(targets, force)  # the repair may have taken minutes
        made = {target: draft for target, draft in zip(targets, drafts, strict=True) if draft.exists()}
        sizes = _size(artifact), sum(draft.stat().st_size for draft in made.values())
        written = _publish(made)
    after = findings(targets[0])
    gone, new = _only_in(before, after), _only_in(after, before)
    return Fix(repair.steps, repair.comparisons, repair.notes, written, gone, after, new, *sizes)


def _only_in(findings: list[Finding], others: list[Finding]) -> list[Finding]:
    shared = {(each.rule, each.subject) for each in others}
    return [each for each in findings if (each.rule, each.subject) not in shared]


def _files(artifact: Artifact) -> list[str]:
    folder = artifact.path.rpartition("/")[0]
    return [artifact.path, *(f"{folder}/{name}" for name in read_file(open_path(artifact.path)).claims)]


def _size(artifact: Artifact) -> int:
    return sum(open_path(name).source.size for name in set(_files(artifact)))


def _advice(findings: list[Finding]) -> str:
    return "".join(f"\n{each.rule}: {each.message}; {each.fix}" for each in findings)


def _require_other_files(targets: list[Path | Url], artifact: Artifact, inputs: Feed) -> None:
    """By any of their names. The input may be inside an archive, which is then one of its files too."""
    names = (artifact.path.partition("!/")[0], *_files(artifact))
    own = [Path(system_path(name)) for name in names]
    if isinstance(inputs.values, str | os.PathLike):
        own.append(Path(inputs.values))
    for target in targets:
        if isinstance(target, Url):
            is_own = target in names
        elif target.is_dir():
            raise UsageError(f"cannot write {target}: it is a folder")
        else:
            is_own = target.exists() and any(file.exists() and file.samefile(target) for file in own)
        if is_own:
            raise UsageError(f"{target} belongs to the model or is its feed, and fix never overwrites its input")


def _require_free(targets: list[Path | Url], force: bool) -> None:
    for target in targets:
        require_replaceable(target, Kept.MODEL)
        if target.is_file() and not force:
            raise UsageError(f"{target} exists: name another file, or replace it with --force")


def _publish(drafts: dict[Path | Url, Path]) -> list[str]:
    """All files are copied before any is renamed, and a program appears after its weights."""
    with ExitStack() as stack:
        for target, draft in drafts.items():
            if isinstance(target, Path):
                target.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("rb") as source, stack.enter_context(replacing(target)).open("wb") as copy:
                shutil.copyfileobj(source, copy)
                copy.flush()
                if target.is_file() or not target.exists():
                    os.fsync(copy.fileno())
    return [spell(target) for target in drafts]
