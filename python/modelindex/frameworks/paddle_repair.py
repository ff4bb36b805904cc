"""The remedy for a Paddle program: prune it, and save it as an inference model."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from modelindex.decoders.paddle.weights import some
from modelindex.errors import FrameworkError, UsageError
from modelindex.frameworks.launcher import MissingError
from modelindex.frameworks.loading import noted, paddle_graph
from modelindex.frameworks.paddle_graph import PaddleGraph, Place
from modelindex.frameworks.repair import Remedy, Repair, Workshop, compare_all, not_compared
from modelindex.paths import PathLike
from modelindex.pipeline.inspection import inspect
from modelindex.schema import Artifact

_SUFFIXES = (".json", ".pdmodel")


def files_for(output: PathLike, artifact: Artifact) -> list[Path]:
    """The program and the weights that a program's name, a prefix or a folder stands for."""
    program = Path(output)
    if program.is_dir() or os.fspath(output).endswith("/"):
        program /= "model"
    if program.suffix not in _SUFFIXES:
        program = program.with_name(f"{program.name}.json")
    if program.suffix == ".pdmodel" and artifact.format == "paddle_pir":
        raise UsageError("Paddle cannot turn PIR into a .pdmodel: give the output the suffix .json")
    for other in map(program.with_suffix, _SUFFIXES):
        if other != program and other.exists() and program.with_suffix(".pdiparams").exists():
            raise UsageError(f"{program.with_suffix('.pdiparams')} holds the weights of {other}: choose another name")
    return [program, program.with_suffix(".pdiparams")]


def rewrite_program(artifact: Artifact, remedy: Remedy, draft: Path, workshop: Workshop) -> Repair:
    graph, frameworks = paddle_graph(artifact), workshop.frameworks
    fetches = remedy.fetches or graph.outputs
    if not fetches:
        raise UsageError(
            f"{artifact.path} is a training program: name its outputs with --fetch. `modelindex probe --list` shows all"
        )
    # An input that the fetches do not need is pruned too.
    feeds = [*(each.name for each in graph.signature.inputs if each.name not in remedy.feeds), *remedy.feeds]
    feeds.sort(key=lambda name: remedy.feeds.index(name) if name in remedy.feeds else len(feeds))
    ports = {"feeds": _places(feeds, graph), "fetches": _places(fetches, graph)}
    as_pir = draft.suffix == ".json"
    with frameworks.load(artifact, workshop.trust, inference=True) as old:
        try:
            old.ask("rewrite", prefix=str(draft.with_suffix("")), pir=as_pir, **ports)
        except FrameworkError as error:
            if as_pir and artifact.format == "paddle_program" and not isinstance(error, MissingError):
                error.where += ", turning it into PIR (an output named OUT.pdmodel stays protobuf)"
            raise
        written = inspect(draft)
        taken = [str(port.name) for port in written.ports if port.direction == "input"]
        if remedy.feeds and (unfed := [name for name in taken if name not in map(_port_name, remedy.feeds)]):
            raise UsageError(f"nothing was written: the fetches also need {some(unfed)}. Add each with --feed")
        repair = Repair(_steps(artifact, written, taken, list(ports["fetches"])))
        with frameworks.load(written, trust=True) as new:
            if workshop.compare:
                # The whole original runs, and what it has at the cuts is what the new model is fed and must give.
                inner = [name for name in remedy.feeds if all(each.name != name for each in graph.signature.inputs)]
                tried = old.run_somehow(graph.signature, workshop.inputs, "random", [*inner, *fetches])
                if tried is None:
                    raise not_compared("the shapes of its inputs are not known")
                values = {
                    _port_name(each.name): replace(each, name=_port_name(each.name))
                    for each in tried[0] + tried[1].values
                }
                outputs = new.run(new.signature(), [values[name] for name in taken]).outputs
                expected = [values[name] for name in ports["fetches"] if name in values]
                repair.comparisons = compare_all(expected, outputs, workshop.tolerance)
    return repair


def _places(names: Iterable[str], graph: PaddleGraph) -> dict[str, Place]:
    if unknown := [name for name in names if name not in graph.places]:
        raise UsageError(f"the program has no variable {unknown[0]}: `modelindex probe --list` names them")
    return {_port_name(name): graph.places[name] for name in names}


def _port_name(name: str) -> str:
    """PIR's ids change with every save, so none can name a port."""
    return f"value_{name[1:]}" if name.startswith("%") else name


def _steps(old: Artifact, new: Artifact, feeds: list[str], fetches: list[str]) -> list[str]:
    training = noted(old, "backward_operator") + noted(old, "optimizer_operator")
    steps = [f"kept what leads from {', '.join(feeds) or 'its weights'} to {', '.join(fetches)}"]
    if dropped := [name for name in training if all(row.name != name for row in new.operators)]:
        steps.append(f"dropped the training operators {some(dropped)}")
    return [*steps, f"saved it as an inference model in {'PIR' if new.format == 'paddle_pir' else 'protobuf'}"]
