"""What keeps a file from being loaded without `--trust`. Loading runs code from the file."""

import ast
import re
from collections.abc import Iterator

import msgspec

from modelindex._native import Source, Zip
from modelindex.checks.imports import standing
from modelindex.errors import FrameworkError
from modelindex.schema import Artifact
from modelindex.storage import open_path
from modelindex.text import some

_FILE_OPERATOR = re.compile(
    r"""(aten(::|\.))(save|from_file)(\..*)?
      | (image|torchvision|torchaudio|video_reader)(::|\.)\w*(read|write|load|save)\w*(\..*)?
      | (pd_op\.)?((save|load)(_combine|_sparse)?|read_file|py_func|checkpoint_notify|recv_save|create_\w+_reader)_?
      | prim::PythonOp""",
    re.VERBOSE,
)
_CALLED_BY_NAME = re.compile(
    r"(aten|prims?|higher_order|_?operator|math|dim_order_ops|quantized\w*)\.\w+(\.\w+)?|torch\.sym_\w+"
)
_PYTHON_MODULE = re.compile(r"(torch|executorch|builtins)\..*|.*\.__\w+__\..*")
# The table of operators lists `torch.save(`. The compiler also takes `torch . save (` and `f = torch.save`.
_FILE_OPERATOR_IN_CODE = re.compile(
    rb"(?<!self)\.[\s\\]*(save|from_file)\b|\b(save|from_file)\s*\(|getattr\(.*\b(save|from_file)\b"
)
_EXPRESSION = re.compile(rb'"expr_str"\s*:\s*("(?:[^"\\]|\\.)*")')
_SYMPY_NAME = re.compile(
    r"[A-Z][A-Za-z0-9]*|[a-z]{1,3}\d+|floor|ceiling|(int_)?oo|true|false|OpaqueUnaryFn_\w+|BitwiseFn_\w+"
)


class UntrustedError(FrameworkError):
    """A file that is loaded only with `--trust`."""


def require_harmless_look(model: Artifact) -> None:
    if reason := next(_objections(model), None):
        error = UntrustedError(f"{reason}; if you trust the file, pass --trust")
        error.where = f"{model.path} is not loaded"
        raise error


def _objections(model: Artifact) -> Iterator[str]:
    if model.status != "ok":
        yield f"it was not read completely ({model.error})"
    if unlisted := some(row.name for row in model.imports if standing(row.name) != "allowed"):
        yield f"its pickles name {unlisted}, outside the allow list"
    operators = [row.name for row in model.operators]
    if touching := some(filter(_FILE_OPERATOR.fullmatch, operators)):
        yield f"it uses {touching}, which can touch files"
    match model.format:
        case "torch_package":
            yield "a package holds Python source, which loading runs"
        case "torchscript" | "torch_lite" | "torch_lite_flatbuffer":
            yield from _script_objections(open_path(model.path).source, zipped=model.format != "torch_lite_flatbuffer")
        case "torch_export" | "etrecord":
            if any(row.key == "aotinductor_model" for row in model.metadata):
                yield "it holds compiled code, which loading runs"
            if "higher_order.executorch_call_delegate" in operators:
                yield "it was not read completely (its lowered modules hold pickles of their own)"
            if functions := some(
                n for n in operators if _PYTHON_MODULE.fullmatch(n) and not _CALLED_BY_NAME.fullmatch(n)
            ):
                yield f"its graph calls {functions}, which is a Python function and no operator"
            yield from _expression_objections(Zip(open_path(model.path).source))


def _script_objections(source: Source, zipped: bool) -> Iterator[str]:
    archive = Zip(source) if zipped else None
    sources = (archive.open(name) for name in archive.names() if name.endswith(".py")) if archive else [source]
    for code in sources:
        if found := _FILE_OPERATOR_IN_CODE.search(code.read()):
            yield f"its code names aten::{found[found.lastindex or 0].decode()}, which can touch files"


def _expression_objections(archive: Zip) -> Iterator[str]:
    """The loader hands each symbolic size to `eval`."""
    for member in map(archive.open, archive.names()):
        if member.size and member.read(0, min(64, member.size)).lstrip().startswith(b"{"):
            expressions = {found[1] for found in _EXPRESSION.finditer(member.read())}
            if not all(map(_is_arithmetic, expressions)):
                yield "one of its symbolic sizes is Python code, which loading runs"


def _is_arithmetic(encoded: bytes) -> bool:
    try:
        nodes = list(ast.walk(ast.parse(msgspec.json.decode(encoded), mode="eval")))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return not any(
        isinstance(node, ast.Attribute | ast.Subscript | ast.Lambda | ast.JoinedStr)
        or (isinstance(node, ast.Name) and not _SYMPY_NAME.fullmatch(node.id))
        or (
            isinstance(node, ast.Constant) and isinstance(node.value, str) and not re.fullmatch(r"[\w.+-]+", node.value)
        )
        for node in nodes
    )
