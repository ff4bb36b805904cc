"""A Paddle program and its weights, as rows."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

from modelindex.errors import DamagedError, UnreadableError
from modelindex.formats.analysis.facts import analyze_graph, analyze_weights
from modelindex.formats.facts import add_nested
from modelindex.formats.graph import add_graph
from modelindex.formats.paddle.graph import graph_of
from modelindex.formats.paddle.ir import Parser, Program
from modelindex.formats.paddle.layout import conventional_companions, find_weights, namesakes
from modelindex.formats.paddle.stream import Record
from modelindex.formats.paddle.weights import Weights
from modelindex.schema import Artifact, Tensor
from modelindex.storage.folder import ModelFile

_OPTIMIZER = re.compile(
    r"(pd_op\.)?(merged_|fused_|sparse_|decayed_|proximal_|dgc_|lars_|distributed_fused_)?"
    r"(sgd|asgd|dpsgd|gd|momentum|adam|adamw|adamax|nadam|radam|adagrad|adadelta|rmsprop|rprop|lamb|ftrl)_?"
)
_RUNNING_STATISTIC = re.compile(r"\w*batch_norm\w*\.w_[12]|.*_(mean|variance)")
_ROLES = {
    "backward_operator": re.compile(r".*_grad\d?_?"),
    "optimizer_operator": _OPTIMIZER,
    "quantization_operator": re.compile(r"(\w+\.)?(fake_\w*quantize\w*|(de)?quantize_linear_?)"),
    "fused_operator": re.compile(r"(\w+\.)?(fc|multihead_matmul|fus(ed|ion)_\w+)"),
}


def is_optimizer(operator: str) -> bool:
    return _role(operator) == "optimizer_operator"


def decode_with_companions(parse: Parser, file: ModelFile, artifact: Artifact) -> None:
    try:
        program = parse(file.source)
    except DamagedError:
        _claim_namesakes(file, conventional_companions(file.name), artifact)
        raise
    describe_program(program, artifact)
    found = find_weights(program, file, parse)
    if file.folder:
        for name in found.files:
            file.folder.claim(name)
    _claim_namesakes(file, namesakes(file.name), artifact)
    if found.is_program_only:
        artifact.note("layout", "program_only")
    elif any(name.endswith(".meta") for name in found.files):
        artifact.note("layout", "shared_params")
    if found.inferred:
        artifact.note("params_inferred", True)
    describe_weights(program, found.weights, artifact, found.files)
    if found.fault:
        raise found.fault


def describe_program(program: Program, artifact: Artifact) -> None:
    graph = graph_of(program)
    add_graph(artifact, graph)
    analyze_graph(artifact, graph, is_final=bool(program.lite_targets), is_training=graph.kind == "training")
    artifact.format_version, artifact.producer_version = program.format_version, program.producer_version
    artifact.note("program_kind", graph.kind)
    artifact.note("block_count", program.block_count)
    for name in program.operator_counts:
        if role := _role(name):
            artifact.note(role, name)
    for name in program.branch_operators:
        artifact.note("branch_operator", name)
    for name, version in program.op_versions.items():
        artifact.note("op_version", f"{name}={version}")
    for feed in program.feeds:
        if feed.lod_level:
            artifact.note("lod_level", f"{feed.name}={feed.lod_level}")
    for target in program.lite_targets:
        artifact.note("lite_target", target)


def describe_weights(program: Program, weights: Weights, artifact: Artifact, files: Sequence[str] = ()) -> None:
    """Tensors are listed as stored, or as declared where the stored ones could not be read."""
    artifact.note("params_layout", weights.layout)
    state = program.optimizer_state | weights.optimizer_state
    heads: dict[str | None, bytes] = {}
    for name, variable in sorted(program.parameters.items()):
        if (array := weights.arrays.get(name)) is not None:
            row = Tensor(name, array.dtype, list(array.shape), optimizer_state=name in state)
            if array.storage and isinstance(array, Record):
                row.storage = (files[0] if weights.layout == "combined" else name) + array.storage
                heads[row.storage] = array.head
            row.role = "buffer" if _RUNNING_STATISTIC.fullmatch(name) else None
            artifact.tensors.append(row)
        elif variable.kind == "vocab":
            if weights.layout == "separate":
                artifact.note("vocabulary_file", name)
        else:
            shape = None if variable.shape is None or min(variable.shape, default=0) < 0 else variable.shape
            artifact.tensors.append(Tensor(name, variable.dtype, shape, optimizer_state=name in state))
    if program.fetches and weights.arrays:
        read = program.read_operands or [graph_of(program)]
        analyze_weights(artifact, read, lambda row: getattr(weights.arrays.get(row.name or ""), "data", None), heads)


def _claim_namesakes(file: ModelFile, names: list[str], artifact: Artifact) -> None:
    """`paddle.jit.load` unpickles `P.pdiparams.info`, so what that imports, the model imports."""
    for name in names:
        if file.folder and name not in file.folder.claimed and (source := file.folder.open(name)):
            with suppress(UnreadableError):  # the model loads without it
                if name.endswith(".info") and add_nested(artifact, name, source, "info.pkl") is None:
                    artifact.fail(DamagedError(f"{name} is corrupt: it is no pickle"))
                file.folder.claim(name)


@lru_cache(maxsize=4096)
def _role(operator: str) -> str | None:
    return next((role for role, pattern in _ROLES.items() if pattern.fullmatch(operator)), None)
