"""The remedy for a Paddle program: prune it, and save it as an inference model."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from modelindex.errors import FrameworkError, UsageError
from modelindex.frameworks.fix.repair import FixOptions, Remedy, Repair, compare_all, not_compared
from modelindex.frameworks.probe.feeds import Feed
from modelindex.frameworks.probe.values import NamedArray
from modelindex.frameworks.process.launcher import CrashError
from modelindex.frameworks.process.loading import Model, noted, paddle_signature
from modelindex.frameworks.process.signature import Place, Signature
from modelindex.inspection.inspect import inspect
from modelindex.paths import PathLike
from modelindex.schema import Artifact
from modelindex.text import some

_SUFFIXES = (".json", ".pdmodel")


def files_for(output: PathLike, artifact: Artifact) -> list[Path]:
    """The program and the weights that a program's name, a prefix or a folder stands for."""
    program = Path(output)
    has_sequences = artifact.format == "paddle_program" and bool(noted(artifact, "lod_level"))
    if program.is_dir() or os.fspath(output).endswith("/"):
        program /= "model"
    if program.suffix not in _SUFFIXES:
        program = program.with_name(program.name + (".pdmodel" if has_sequences else ".json"))
    if program.suffix == ".json" and has_sequences:
        raise UsageError("the model takes LoD sequences, which PIR lacks: give the output the suffix .pdmodel")
    if program.suffix == ".pdmodel" and artifact.format == "paddle_pir":
        raise UsageError("Paddle cannot turn PIR into a .pdmodel: give the output the suffix .json")
    for other in map(program.with_suffix, _SUFFIXES):
        if other != program and other.exists() and program.with_suffix(".pdiparams").exists():
            raise UsageError(f"{program.with_suffix('.pdiparams')} holds the weights of {other}: choose another name")
    return [program, program.with_suffix(".pdiparams")]


def rewrite_program(artifact: Artifact, remedy: Remedy, draft: Path, options: FixOptions) -> Repair:
    signature = paddle_signature(artifact)
    fetches = remedy.fetches or signature.outputs
    if not fetches:
        raise UsageError(
            f"{artifact.path} is a training program: name its outputs with --fetch (see `modelindex probe --list`)"
        )
    # The inputs that the fetches do not need are pruned.
    feeds = _places([*remedy.feeds, *(each.name for each in signature.inputs)], signature)
    ports = {"feeds": feeds, "fetches": _places(fetches, signature)}
    try:
        with options.frameworks.load(artifact, options.trust, inference=True) as old:
            old.ask("rewrite", prefix=str(draft.with_suffix("")), pir=draft.suffix == ".json", **ports)
            return _examine(old, inspect(draft), replace(remedy, fetches=tuple(fetches)), options)
    except FrameworkError as error:
        is_translation = (artifact.format, draft.suffix) == ("paddle_program", ".json")
        if is_translation and type(error) in (FrameworkError, CrashError):
            error.args = (f"{error.cause}. If Paddle's translation to PIR is at fault, name the output OUT.pdmodel",)
        raise


def _examine(old: Model, written: Artifact, remedy: Remedy, options: FixOptions) -> Repair:
    outputs = list(dict.fromkeys(map(_port_name, remedy.fetches)))
    taken = [str(port.name) for port in written.ports if port.direction == "input"]
    if remedy.feeds and (unfed := [name for name in taken if name not in map(_port_name, remedy.feeds)]):
        raise UsageError(f"nothing was written: the fetches also need {some(unfed)}. Add each with --feed")
    repair = Repair(_steps(old.artifact, written, taken, outputs))
    with options.frameworks.load(written, trust=True) as new:
        if options.compare:
            values = _values_at_cuts(old, [*remedy.feeds, *remedy.fetches], options.inputs)
            computed = new.run(new.signature(), [values[name] for name in taken]).outputs
            expected = [values[name] for name in outputs if name in values]
            repair.comparisons = compare_all(expected, computed, options.tolerance)
    return repair


def _values_at_cuts(old: Model, names: list[str], inputs: Feed) -> dict[str, NamedArray]:
    """The whole original runs: what it has at the cuts is what the new model is fed, and must give."""
    signature = old.signature()
    inner = [name for name in names if all(each.name != name for each in signature.inputs)]
    tried = old.run_with_any_input(signature, inputs, "random", inner)
    if tried is None:
        raise not_compared("the shapes of its inputs are not known")
    feeds, run = tried
    return {_port_name(each.name): replace(each, name=_port_name(each.name)) for each in feeds + run.values}


def _places(names: Iterable[str], signature: Signature) -> dict[str, Place]:
    if unknown := [name for name in names if name not in signature.places]:
        raise UsageError(f"the program has no variable {unknown[0]}: `modelindex probe --list` names them")
    return {_port_name(name): signature.places[name] for name in names}


def _port_name(name: str) -> str:
    """PIR's ids change with every save, so none can name a port."""
    return f"value_{name[1:]}" if name.startswith("%") else name


def _steps(old: Artifact, new: Artifact, feeds: list[str], fetches: list[str]) -> list[str]:
    training = noted(old, "backward_operator") + noted(old, "optimizer_operator")
    steps = [f"kept what leads from {', '.join(feeds) or 'its weights'} to {', '.join(fetches)}"]
    if dropped := [name for name in training if all(row.name != name for row in new.operators)]:
        steps.append(f"dropped the training operators {some(dropped)}")
    return [*steps, f"saved it as an inference model in {'PIR' if new.format == 'paddle_pir' else 'protobuf'}"]
