"""`probe`: run a model, and look at its values."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import partial
from itertools import takewhile
from pathlib import Path

from msgspec.structs import replace

from modelindex.errors import FormatError, UsageError
from modelindex.formats.paddle.model import PARSERS
from modelindex.frameworks.probe.feeds import Feed, make_feeds, refit
from modelindex.frameworks.probe.values import (
    INDEX,
    Comparison,
    NamedArray,
    compare,
    compare_quantized,
    file_names,
    save_values,
)
from modelindex.frameworks.process.launcher import Environment
from modelindex.frameworks.process.loading import Frameworks, Model, loader_of, paddle_signature
from modelindex.frameworks.process.signature import Signature, Variable
from modelindex.inspection.inspect import inspect
from modelindex.paths import PathLike
from modelindex.schema import Artifact


@dataclass
class Probe:
    feeds: list[NamedArray]
    values: list[NamedArray]
    """In the order in which they were computed."""
    outputs: list[Comparison] = field(default_factory=list)
    """Against the other model's, or against the reference outputs of an ETRecord."""
    shared: list[Comparison] = field(default_factory=list)
    """The inner values that both models have."""
    notes: list[str] = field(default_factory=list)

    @property
    def first_nonfinite(self) -> NamedArray | None:
        return next((value for value in self.values if not value.finite), None)

    @property
    def first_parting(self) -> Comparison | None:
        return next((each for each in self.shared + self.outputs if not each.agrees), None)

    @property
    def agrees(self) -> bool:
        """Of the outputs; for training programs, which have none, of the shared values."""
        return all(each.agrees for each in self.outputs or self.shared)

    def save(self, folder: PathLike, as_text: bool = False, *, force: bool = False) -> None:
        """No file is replaced without `force`."""
        parts = {Path(folder, "feeds"): self.feeds, Path(folder, "values"): self.values}
        names = (part / name for part, values in parts.items() for name in (INDEX, *file_names(values, as_text)))
        if not force and (taken := next(filter(os.path.lexists, names), None)):
            raise UsageError(f"{taken} exists: name another folder, or replace it with --force")
        for part, values in parts.items():
            save_values(values, part, as_text)


def list_variables(
    path: PathLike,
    variables: str | Sequence[str] = (),
    *,
    method: str | None = None,
    environment: Environment | None = None,
    trust: bool = False,
) -> list[Variable]:
    """The inputs, and the values that `probe` can show. Nothing is run, and a Paddle program is not even loaded."""
    artifact = _runnable(path)
    if artifact.format in PARSERS:
        signature = paddle_signature(artifact)
    else:
        with Frameworks(environment or Environment()) as frameworks, frameworks.load(artifact, trust) as model:
            signature = model.signature(method)
    outputs = [Variable("output", output=True)] * all(not variable.output for variable in signature.variables)
    inputs = [replace(variable, operator="input") for variable in signature.inputs]
    listed = inputs + signature.variables + ([] if artifact.format in PARSERS else outputs)
    return [each for each in listed if any(_matches(each.name, pattern) for pattern in _globs(variables) or ["*"])]


def probe(
    path: PathLike,
    variables: str | Sequence[str] = (),
    *,
    feed: Feed | None = None,
    method: str | None = None,
    against: PathLike | None = None,
    tolerance: float | None = None,
    environment: Environment | None = None,
    against_environment: Environment | None = None,
    trust: bool = False,
) -> Probe:
    """Run a model, and give the values that the globs in `variables` pick: by default, its outputs."""
    patterns = _globs(variables)
    artifact, other_artifact = _runnable(path), _runnable(against) if against else None
    with ExitStack() as stack:
        frameworks = stack.enter_context(Frameworks(environment or Environment()))
        model = stack.enter_context(frameworks.load(artifact, trust))
        signature = model.signature(method)
        names = _picked(signature, patterns)
        if (
            not (patterns or other_artifact)
            and artifact.format in PARSERS
            and not any(p.direction == "output" for p in artifact.ports)
        ):
            raise UsageError(f"{artifact.path} is a training program, with no outputs: pick values with --var")
        if other_artifact is None:
            return _probe_one(model, signature, patterns, names, feed or Feed(), tolerance)
        others = stack.enter_context(Frameworks(against_environment)) if against_environment else frameworks
        other = stack.enter_context(others.load(other_artifact, trust))
        other_signature = other.signature(method)
        signature = _completed(signature, other_signature)
        shared = [name for name in _shared(signature, other_signature) if not patterns or name in names]
        feeds, _, notes = _feeds(model, signature, feed or Feed())
        run = model.run(signature, feeds, list(dict.fromkeys(names + shared)))
        other_run = other.run(other_signature, refit(feeds, other_signature.inputs), shared)
    if len(run.outputs) != len(other_run.outputs):
        raise UsageError(f"the models have {len(run.outputs)} and {len(other_run.outputs)} outputs")
    if not (run.outputs or shared):
        raise UsageError("the models have no outputs, and share no variable")
    theirs = {value.name: value for value in other_run.values}
    is_quantized = tolerance is None and (_is_quantized(artifact) or _is_quantized(other_artifact))
    judge = compare_quantized if is_quantized else partial(compare, tolerance=tolerance)
    if is_quantized:
        notes.append("a model is quantized, so cosine and top-k agreement decide; --tolerance judges each element")
    return Probe(
        feeds,
        _shown(patterns, signature, feeds, run.values, run.outputs),
        [judge(*pair) for pair in zip(run.outputs, other_run.outputs, strict=True)],
        [judge(value, theirs[value.name]) for value in run.values if value.name in theirs],
        notes,
    )


def _runnable(path: PathLike) -> Artifact:
    artifact = inspect(path)
    if not loader_of(artifact).runs:
        raise FormatError(f"{artifact.path} is {artifact.format}, with no graph to run: `inspect` lists its tensors")
    return artifact


def _is_quantized(model: Artifact) -> bool:
    """Inside a delegate, and in TFLite, only the weights may show it. A mask is uint8 too, so that does not count."""
    return any("quantize" in each.name.lower() for each in model.operators) or any(
        len(each.shape or ()) > 1 and (each.dtype or "").startswith(("int8", "int4", "qint", "quint", "qcint"))
        for each in model.tensors
    )


def _probe_one(
    model: Model, signature: Signature, patterns: list[str], names: list[str], feed: Feed, tolerance: float | None
) -> Probe:
    feeds, references, notes = _feeds(model, signature, feed)
    run = model.run(signature, feeds, names)
    comparisons = [compare(*pair, tolerance) for pair in zip(run.outputs, references, strict=False)]
    return Probe(feeds, _shown(patterns, signature, feeds, run.values, run.outputs), comparisons, notes=notes)


def _feeds(model: Model, signature: Signature, feed: Feed) -> tuple[list[NamedArray], list[NamedArray], list[str]]:
    """The feeds, the outputs that the file says they give, and notes for the user."""
    recorded, references = model.recorded(signature.method)
    is_record = model.artifact.format in ("etrecord", "executorch_bundled") and recorded and not feed.reshapes
    feed = feed.by_default("recorded" if is_record else "ones")
    feeds = make_feeds(signature.inputs, feed, recorded)
    notes = ["it ran on the inputs that the file holds"] * (feed.values == "recorded")
    if feed.batch_size and not any(value.shape[:1] == [feed.batch_size] or value.lod for value in feeds):
        notes.append("--batch-size had no effect, as no first dimension is open; --shape sets any")
    return feeds, references if feed.values == "recorded" else [], notes


def _globs(variables: str | Sequence[str]) -> list[str]:
    return [variables] if isinstance(variables, str) else list(variables)


def _matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern) or (pattern == "output" and name.startswith("output."))


def _picked(signature: Signature, patterns: list[str]) -> list[str]:
    unlisted = [variable.name for variable in signature.unlisted if variable.name in patterns]
    listed = [variable.name for variable in signature.variables if any(_matches(variable.name, p) for p in patterns)]
    return list(dict.fromkeys(unlisted + listed))


def _shown(
    patterns: list[str],
    signature: Signature,
    feeds: list[NamedArray],
    inner: list[NamedArray],
    outputs: list[NamedArray],
) -> list[NamedArray]:
    if not patterns:
        return outputs
    values = {value.name: value for value in feeds + inner + outputs}
    for pattern in patterns:
        if not any(_matches(name, pattern) for name in values):
            known = [*values, *(variable.name for variable in signature.variables)]
            guess = "".join(
                f" Did you mean {close}?" for close in get_close_matches(pattern, known, 1) if close != pattern
            )
            raise UsageError(f"no variable that holds a value matches {pattern}.{guess} --list names them")
    return [value for name, value in values.items() if any(_matches(name, pattern) for pattern in patterns)]


def _completed(signature: Signature, other: Signature) -> Signature:
    """TorchScript declares no shapes, but the model that it is compared with may."""
    if len(signature.inputs) != len(other.inputs):
        return signature
    inputs = [
        replace(theirs, name=ours.name) if ours.shape is None else ours
        for ours, theirs in zip(signature.inputs, other.inputs, strict=True)
    ]
    return replace(signature, inputs=inputs)


def _shared(one: Signature, other: Signature) -> list[str]:
    """A numbered name such as `%9` means the same in both only while their graphs are the same up to there."""
    ours, theirs = ([(each.name, each.operator) for each in signature.variables] for signature in (one, other))
    alike = {pair[0] for pair in takewhile(lambda pair: pair[0] == pair[1], zip(ours, theirs, strict=False))}
    named = {each for each in theirs if not each[0].startswith("%")}
    return [name for name, operator in ours if (name, operator) in alike or (name, operator) in named]
