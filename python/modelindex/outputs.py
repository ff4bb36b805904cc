"""What an output may replace: an earlier result, but nothing that a user keeps or that a command reads."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from modelindex.errors import FormatError, UsageError
from modelindex.storage.urls import Url


class Kept(StrEnum):
    MODEL = "a model, a part of one or other binary data"
    COMPANION = "a file that goes with a model"
    SETTINGS = "a policy, a rule, a runtime file or other settings"
    BASELINE = "a baseline"
    RUNTIME_DUMP = "a runtime file"
    WAREHOUSE = "a file of a warehouse"


# Text files that no command writes as a result.
_COMPANIONS = re.compile(
    r"(.*_)?config\.json|.*[._]index\.json|(tokenizer|vocab|added_tokens|special_tokens_map|trainer_state)\.json"
    r"|(modules|config_sentence_transformers)\.json|requirements\.txt"
    r"|(vocab|merges|tokens)\.txt|.*\.(pbtxt|jinja|tiktoken)|checkpoint|MLmodel|Manifest\.json"
)
_SETTINGS = re.compile(r".*\.(toml|ya?ml|sql|py)|rule\.md", re.IGNORECASE)
_KEYS = {
    Kept.BASELINE: {"schema_version", "findings"},
    Kept.COMPANION: {"schemaVersion", "mediaType", "config", "layers"},  # Ollama's manifest
    Kept.RUNTIME_DUMP: {"modelindex_runtime", "frameworks", "loaders"},
    Kept.SETTINGS: {"extends", "operators", "classes", "backends", "include_all_operators", "custom_classes"},
}
_BINARY_RESULTS = (b"\x89PNG", b"%PDF", b"PAR1")
_CONTROL = re.compile("[\0-\x08\x0e-\x1a\x1c-\x1f]")
_HEAD = 1 << 16
_BESIDE_COMMITS = ("lock", "tables.sql")


def require_replaceable(path: Path | Url, own_kind: Kept | None = None) -> None:
    """`own_kind` is what the caller writes, and so may replace."""
    for kind in _kinds_of_object(path) if isinstance(path, Url) else _kinds(path):
        if kind != own_kind:
            raise UsageError(f"{path} is {kind}, and the output would replace it: name another file")


def _kinds(path: Path) -> Iterator[Kept]:
    """By the name that was given, the name that a link leads to, and the content."""
    target = Path(os.path.realpath(path))
    if _is_in_warehouse(target):
        yield Kept.WAREHOUSE
    if not target.is_file():
        return
    with target.open("rb") as file:
        head = file.read(_HEAD)
    if _is_binary(head):
        yield from [] if head.startswith(_BINARY_RESULTS) or head[8:12] == b"DUCK" else [Kept.MODEL]
    elif kind := _kind_of_json(target, head):
        yield kind
    elif any(_COMPANIONS.fullmatch(each.name) for each in (path, target)):
        yield Kept.COMPANION
    elif any(_SETTINGS.fullmatch(each.name) for each in (path, target)):
        yield Kept.SETTINGS
    elif head:
        from modelindex.inspection.inspect import inspect

        for each in {path, target}:
            with suppress(FormatError):  # Paddle's JSON, an old pickle and a Git LFS pointer are text
                inspect(each)
                yield Kept.MODEL


def _kinds_of_object(url: Url) -> list[Kept]:
    """It is judged as a copy of it would be. Of binary data, the head is enough."""
    commits = [Url(url[: found.end()]) for found in re.finditer("/commits(?=/)", url)]
    if url.name in _BESIDE_COMMITS:
        commits.append(url.parent / "commits")
    if any(name.endswith("/manifest.json") for folder in commits for name in folder.list_objects()):
        return [Kept.WAREHOUSE]
    if (size := url.size()) is None:
        return []
    with TemporaryDirectory(prefix="modelindex-") as folder:
        copy, head = Path(folder, url.name[-60:]), url.read_head(min(size, _HEAD)) if size else b""
        copy.write_bytes(head)
        if size > _HEAD and not _is_binary(head):
            url.download(copy)
        return list(_kinds(copy))


def _is_in_warehouse(path: Path) -> bool:
    """Reports may lie beside these."""
    commits = [folder for folder in path.parents if folder.name == "commits"]
    if path.name in _BESIDE_COMMITS:
        commits.append(path.with_name("commits"))
    return any(next(folder.glob("[0-9]" * 8 + "/manifest.json"), None) for folder in commits)


def _is_binary(head: bytes) -> bool:
    try:
        return _CONTROL.search(head.decode()) is not None
    except UnicodeDecodeError as error:
        return error.end < _HEAD  # or else the head ends inside a character


def _kind_of_json(path: Path, head: bytes) -> Kept | None:
    """The report of `check` has a baseline's keys, and more."""
    if head.decode("utf-8-sig", "ignore").lstrip().startswith("{"):
        with suppress(ValueError, msgspec.DecodeError, RecursionError):
            fields = msgspec.json.decode(path.read_text("utf-8-sig"), type=dict[str, msgspec.Raw])
            if "extends" in fields or any(bytes(memoryview(value)[:1]) in (b"[", b"{") for value in fields.values()):
                return next((kind for kind, keys in _KEYS.items() if fields.keys() <= keys), None)
    return None
