"""The operator lists that PyTorch's and ExecuTorch's selective builds take."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from modelindex.checks.runtimes.facts import LoaderName, Selection, without_overload
from modelindex.errors import UsageError

_OPERATOR = re.compile(r"\w+::[\w.]+")
_CLASS_PREFIX = "__torch__.torch.classes."


class _Operator(msgspec.Struct):
    include_all_overloads: bool = True


class _Selective(msgspec.Struct):
    """What the model tracer and `gen_oplist` write."""

    operators: dict[str, _Operator | None] | list[str] = {}
    include_all_operators: bool = False
    include_all_non_op_selectives: bool = False
    custom_classes: list[str] | None = None
    kernel_metadata: dict[str, Any] | None = None
    et_kernel_metadata: dict[str, Any] | None = None

    @property
    def by_dtype(self) -> bool:
        keys = (self.et_kernel_metadata or {}).values()
        is_traced = bool(self.kernel_metadata) and not self.include_all_non_op_selectives
        return is_traced or any(isinstance(key, list) and key and "default" not in key for key in keys)


class _Kernel(msgspec.Struct):
    """An entry of an ExecuTorch kernel library's YAML."""

    op: str = ""
    func: str = ""

    @property
    def operator(self) -> str:
        name = self.op or self.func.partition("(")[0].strip()
        return name if "::" in name else f"aten::{name}"


def read_selection(document: Any, path: Path, default: LoaderName) -> tuple[LoaderName, Selection | None]:
    """The loader that the list is written for, where its form tells, and what it keeps: None for everything."""
    try:
        loader, selection = _interpret(document, default)
    except msgspec.ValidationError as error:
        raise UsageError(f"{path} is not an operator list: {error}") from None
    if selection is not None:
        names = selection.operators | selection.families
        if not names and not _is_all_delegated(document):
            raise UsageError(f"{path} lists no operators, and is no file of `modelindex runtime dump`")
        if wrong := sorted(name for name in names if not _OPERATOR.fullmatch(name)):
            raise UsageError(f"{path} is not an operator list: {wrong[0][:80]!r} is no name such as aten::add.Tensor")
    return loader, selection


def _is_all_delegated(document: Any) -> bool:
    """ExecuTorch's list for programs that call no kernel. Other empty lists are taken for mistakes."""
    return isinstance(document, dict) and document.get("operators") == document.get("et_kernel_metadata") == {}


def _interpret(document: Any, default: LoaderName) -> tuple[LoaderName, Selection | None]:
    if _is_all_delegated(document) and not document.get("include_all_operators"):
        return "executorch", Selection(frozenset())
    if isinstance(document, dict):
        return _selective(msgspec.convert(document, _Selective), default)
    if isinstance(document, list) and document and isinstance(document[0], dict):
        kernels = msgspec.convert(document, list[_Kernel])
        return "executorch", Selection(frozenset(kernel.operator for kernel in kernels))
    # YAML reads bare lines as one string.
    names = document.replace(",", " ").split() if isinstance(document, str) else document or []
    return default, _plain_list(filter(None, msgspec.convert(names, list[str | None])), default)


def _plain_list(names: Iterable[str], loader: LoaderName) -> Selection:
    """torch's build ignores the overload names of a plain list."""
    listed = frozenset(map(str.strip, names))
    if loader == "executorch":
        return Selection(listed, frozenset(name for name in listed if "." not in name))
    return Selection(frozenset(), frozenset(map(without_overload, listed)))


def _selective(build: _Selective, default: LoaderName) -> tuple[LoaderName, Selection | None]:
    loader: LoaderName = "executorch" if build.et_kernel_metadata else default
    if build.include_all_operators:
        return loader, None
    if isinstance(build.operators, list):
        return loader, _plain_list(build.operators, loader)
    families = (name for name, entry in build.operators.items() if entry is None or entry.include_all_overloads)
    classes = None if build.include_all_non_op_selectives else build.custom_classes
    return loader, Selection(
        frozenset(build.operators),
        frozenset(name for name in families if "." not in name),
        None if classes is None else frozenset(name.removeprefix(_CLASS_PREFIX).rpartition(".")[2] for name in classes),
        build.by_dtype,
    )
