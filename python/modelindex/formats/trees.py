"""XGBoost's and LightGBM's boosted trees. They have no tensors, and the trees themselves are stepped over."""

import re

from modelindex._native import Source
from modelindex.errors import DamagedError
from modelindex.formats.facts import UNKNOWN, add_property
from modelindex.schema import Artifact
from modelindex.storage.folder import ModelFile

_WINDOW = 16 << 10
_JSON_END = re.compile(rb'"version"\s*:\s*\[\s*(\d+),\s*(\d+),\s*(\d+)\s*\]\s*\}\s*\Z')
_UBJSON_END = re.compile(rb"version\[#L\0{7}\x03i(.)i(.)i(.)\}\Z", re.DOTALL)
# Between a key and its text lie quotes and a colon in JSON, and a type and a length in UBJSON.
_BETWEEN = rb'(?:"\s*:\s*"|SL\0{7}.)'
_XGBOOST_FACTS = {
    "num_class": rb"num_class" + _BETWEEN + rb"(\d+)",
    "num_feature": rb"num_feature" + _BETWEEN + rb"(\d+)",
    "objective": rb"objective.*?name" + _BETWEEN + rb"([a-z]+:[a-z_]+)",
}


def decode_xgboost(file: ModelFile, artifact: Artifact) -> None:
    """The keys of JSON and UBJSON are sorted, so the model's settings and the version follow the trees."""
    artifact.tensor_count = UNKNOWN
    source = file.source
    if source.read(0, 1) != b"{":
        artifact.note("layout", "binary")
        artifact.note("outdated", "it is in the old binary format, which XGBoost 3.1 and later do not load")
        return
    is_ubjson = source.read(1, 1) == b"L"
    artifact.note("layout", "ubjson" if is_ubjson else "json")
    tail = source.read(max(source.size - _WINDOW, 0))
    if not (end := (_UBJSON_END if is_ubjson else _JSON_END).search(tail)):
        raise DamagedError("it is truncated or corrupt: it does not end with XGBoost's version", kind="truncated")
    artifact.producer_version = ".".join(str(ord(part)) if is_ubjson else part.decode() for part in end.groups())
    for key, pattern in _XGBOOST_FACTS.items():
        if found := re.search(pattern, tail.rpartition(b"learner_model_param")[2], re.DOTALL):
            add_property(artifact, f"xgboost.{key}", found[1].decode())


def decode_lightgbm(file: ModelFile, artifact: Artifact) -> None:
    """Lines of `key=value`, and then the trees, which the loader finds by the sizes in `tree_sizes`."""
    artifact.tensor_count = UNKNOWN
    header = _lightgbm_header(file.source)
    settings = dict(line.partition("=")[::2] for line in header.decode(errors="replace").splitlines())
    artifact.format_version = settings.get("version", "").removeprefix("v")
    for key in ("objective", "num_class"):
        add_property(artifact, f"lightgbm.{key}", settings.get(key, ""))
    if "tree_sizes" not in settings:  # the loader then reads line by line
        return
    sizes = re.findall(r"[0-9]{1,18}", settings["tree_sizes"])
    artifact.note("lightgbm.num_trees", len(sizes))
    end = len(header) + sum(map(int, sizes))
    if end > file.source.size:
        raise DamagedError(
            f"truncated: its trees need {end:,} bytes, and it has {file.source.size:,}", kind="truncated"
        )
    if not b"end of trees".startswith(file.source.read(end, min(12, file.source.size - end))):
        cause = "its line ends were converted to CRLF" if b"\r\n" in header else "it is corrupt"
        raise DamagedError(f"{cause}: its trees do not lie where tree_sizes says")


def _lightgbm_header(source: Source) -> bytes:
    size = _WINDOW
    while not (found := re.search(rb"(?m)^(Tree=|end of trees)", head := source.read(0, min(size, source.size)))):
        if size >= source.size:
            raise DamagedError("it is truncated before its first tree", kind="truncated")
        size *= 8
    return head[: found.start()]
