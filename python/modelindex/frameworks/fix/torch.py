"""Remedies for TorchScript, lite models and checkpoints."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from modelindex.checks.findings import Conversion
from modelindex.checks.imports import standing
from modelindex.errors import FrameworkError, UsageError
from modelindex.frameworks.fix.archive import drop_debug_files, merge_duplicates
from modelindex.frameworks.fix.repair import (
    FLATBUFFER_BYTECODE,
    OLDEST_BYTECODE,
    FixOptions,
    Remedy,
    Repair,
    compare_all,
    not_compared,
)
from modelindex.frameworks.probe.feeds import require_inputs
from modelindex.frameworks.process.launcher import CrashError, LimitError
from modelindex.frameworks.process.loading import LOADERS, STATE_DICT, Model, is_mobile, noted
from modelindex.inspection.inspect import inspect
from modelindex.schema import Artifact
from modelindex.text import size, some

_NEWEST_BYTECODE_BEFORE_STRING_TABLES = 7
# Of optimize_for_mobile. Prepacking is last, as it gives the most speed.
_PASSES = ["CONV_BN_FUSION", "FUSE_ADD_RELU", "REMOVE_DROPOUT", "HOIST_CONV_PACKED_PARAMS", "INSERT_FOLD_PREPACK_OPS"]
_Setting = TypeVar("_Setting")


class _Passes(NamedTuple):
    without: list[str]
    freeze: bool = False
    """Freezing folds batch norm too, and rightly where CONV_BN_FUSION spoils a traced convolution without bias."""

    def describe(self) -> str:
        left_out = f" without {', '.join(self.without)}, as the outputs were wrong with every pass on"
        return f"ran {'torch.jit.freeze, and ' * self.freeze}optimize_for_mobile{left_out * bool(self.without)}"


_ATTEMPTS = [
    _Passes([]),
    _Passes(["CONV_BN_FUSION"], freeze=True),
    *(_Passes([name]) for name in _PASSES),
    _Passes(_PASSES[:-1]),
    _Passes(_PASSES),
]


def rewrite_checkpoint(artifact: Artifact, remedy: Remedy, draft: Path, options: FixOptions) -> Repair:
    repair = Repair(["saved it as a state dict" if remedy.conversion.state_dict else "saved it in the zip format"])
    loading = (
        _as_state_dict if remedy.conversion.state_dict else lambda it, _: options.frameworks.load(it, options.trust)
    )
    with loading(artifact, options) as old:
        if changed := old.ask("rewrite", output=str(draft)):
            repair.steps.append(f"turned these into state dicts or plain values: {some(changed, 8)}")
        tensors = old.tensors() if options.compare else []
    with options.frameworks.load(inspect(draft), trust=True) as new:
        repair.comparisons = compare_all(tensors, new.tensors(), 0) if options.compare else []
    if any(tensor.device not in (None, "cpu") for tensor in artifact.tensors):
        repair.notes.append("its tensors are now tagged with the CPU: pass map_location to load them onto a GPU")
    return repair


def _as_state_dict(artifact: Artifact, options: FixOptions) -> AbstractContextManager[Model]:
    """Names outside the allow list are not imported, so this needs neither the model's code nor trust in it."""
    names = {row.name for row in artifact.imports}
    unlisted = [name for name in names if standing(name) != "allowed"]
    # That function unpickles bytes with a loader of its own.
    is_harmless = artifact.status == "ok" and "torch.storage._load_from_bytes" not in names
    return options.frameworks.load(artifact, options.trust or is_harmless, STATE_DICT, standing_in=unlisted)


def rewrite_script(artifact: Artifact, remedy: Remedy, draft: Path, options: FixOptions) -> Repair:
    """If the optimizer spoils the model, it is run without each pass in turn, and then without several."""
    errors = []
    for passes in _ATTEMPTS if remedy.conversion.optimize and not _is_optimized(artifact) else _ATTEMPTS[:1]:
        try:
            return _attempt(artifact, remedy.conversion, passes, draft, options)
        except _SpoiltError as error:
            errors.append(error.args[0])
    raise errors[0]


class _SpoiltError(Exception):
    """Holds the error of a copy that fails to run, or gives other outputs."""


def _is_optimized(artifact: Artifact) -> bool:
    return bool(artifact.mobile_optimized or (noted(artifact, "frozen") and noted(artifact, "prepacked")))


def _attempt(artifact: Artifact, conversion: Conversion, passes: _Passes, draft: Path, options: FixOptions) -> Repair:
    """The original goes to `torch.jit.load`, which also takes bytecode that the lite loader no longer does."""
    frameworks, optimize = options.frameworks, conversion.optimize
    mobile = bool(is_mobile(artifact) or optimize or conversion.lite or conversion.bytecode)
    with frameworks.load(artifact, options.trust, LOADERS["torchscript"], inference=optimize, mobile=mobile) as old:
        repair = Repair(_convert(old, conversion, passes, draft))
        with frameworks.load(inspect(draft), trust=True) as new:
            before, after = ({*each.methods(), *noted(each.artifact, "extra_file")} for each in (old, new))
            if lost := before - after:
                raise FrameworkError(f"nothing was written: torch dropped the method or extra file {min(lost)}")
            if options.compare:
                _compare(old, new, repair, options, same_tensors=not optimize)
    return repair


def _convert(old: Model, conversion: Conversion, passes: _Passes, draft: Path) -> list[str]:
    """A lite model keeps its bytecode version unless another is asked for: it may have been backported on purpose."""
    artifact, optimize, steps = old.artifact, conversion.optimize, []
    current = artifact.bytecode_version
    newest_kept = FLATBUFFER_BYTECODE - conversion.lite  # --lite turns a flatbuffer into a zip
    wanted = conversion.bytecode or (current if current and OLDEST_BYTECODE <= current <= newest_kept else None)
    lite = bool(conversion.lite or wanted or current)
    if optimize and _is_optimized(artifact):
        optimize = False
        steps.append("left it as optimized as it was")
    strip_inputs = conversion.strip_inputs and old.ask("has_bundled_inputs")
    steps += ["dropped its bundled inputs"] * strip_inputs
    has_form = not lite or (artifact.format == "torch_lite" and current and wanted and wanted <= current)
    if optimize or strip_inputs or not has_form:
        form = {"lite": lite, "flatbuffer": wanted == FLATBUFFER_BYTECODE, "extra_files": noted(artifact, "extra_file")}
        old.ask("rewrite", output=str(draft), optimize=optimize, strip_inputs=strip_inputs, **passes._asdict(), **form)
        steps += [passes.describe()] * optimize
        steps.append("saved it for the lite interpreter" if lite else "saved it as TorchScript")
    else:
        old.ask("copy", output=str(draft))
    written = inspect(draft).bytecode_version or 0
    if conversion.bytecode and written < conversion.bytecode:
        raise UsageError(f"this torch writes bytecode {written} at most: name a newer one with --python")
    if wanted and wanted < written:
        source = draft.replace(draft.with_name(draft.name + ".old"))
        old.ask("backport", source=str(source), output=str(draft), version=wanted)
        steps.append(f"backported it to bytecode {wanted}")
    if wanted != FLATBUFFER_BYTECODE and (saved := merge_duplicates(draft)):
        steps.append(f"stored equal weights once, which saves {size(saved)}")
    # Who needs such old bytecode has a runtime that refuses the debug files of torch 1.12 and later.
    is_for_old_runtime = wanted and wanted <= _NEWEST_BYTECODE_BEFORE_STRING_TABLES
    if (conversion.strip_debug or is_for_old_runtime) and "string_table" in noted(inspect(draft), "debug_format"):
        drop_debug_files(draft)
        steps.append("dropped its .debug_pkl files, which torch 1.11 and older refuse")
    return steps or ["copied it, as it has that form already"]


def _compare(old: Model, new: Model, repair: Repair, options: FixOptions, same_tensors: bool) -> None:
    if same_tensors:
        repair.comparisons += compare_all(old.tensors(), new.tensors(), 0)
    signatures, obstacles = {}, {}
    for method in old.methods():
        try:
            signatures[method] = old.signature(method)
        except UsageError as error:
            obstacles[method] = str(error)
    feed = options.inputs
    require_inputs(feed, [each for signature in signatures.values() for each in signature.inputs])
    for method, signature in signatures.items():
        names = {each.name for each in signature.inputs}
        own = replace(feed, shapes=_only(feed.shapes, names), dtypes=_only(feed.dtypes, names))
        try:
            tried = old.run_with_any_input(signature, own, "random")
        except (UsageError, FrameworkError) as error:
            if isinstance(error, CrashError | LimitError) or (method == "forward" and (own.values or own.reshapes)):
                raise
            obstacles[method] = error.cause if isinstance(error, FrameworkError) else str(error)
            continue
        if tried is None:
            obstacles[method] = "the shapes of its inputs are not known"
            continue
        feeds, run = tried
        try:
            compared = compare_all(run.outputs, new.run(signature, feeds).outputs, options.tolerance)
        except (CrashError, LimitError):
            raise
        except FrameworkError as error:
            raise _SpoiltError(error) from None
        repair.comparisons += [replace(each, name=f"{method}: {each.name}") for each in compared]
    if not repair.comparisons or ("forward" in obstacles and not same_tensors):
        raise not_compared(obstacles.get("forward", "none of its methods could be run"))
    repair.notes += [f"the outputs of {method} were not compared: {why}" for method, why in obstacles.items()]


def _only(settings: Mapping[str, _Setting], names: set[str]) -> dict[str, _Setting]:
    return {name: value for name, value in settings.items() if name in names}
