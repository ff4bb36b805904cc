"""A model of many files as one artifact, from a crawl of its folder."""

import hashlib
import re
from typing import Any

import msgspec
from duckdb import DuckDBPyConnection

from modelindex._native import has_model_suffix
from modelindex.crawler.ad_hoc import connect_paths
from modelindex.crawler.options import RootOptions
from modelindex.errors import DamagedError, FormatError
from modelindex.models import models_once
from modelindex.paths import PathLike, shown, spell
from modelindex.schema import Artifact, Import, Tensor
from modelindex.storage import open_folder
from modelindex.text import plural, some

_MARKER = re.compile(r".*config\.json|(model_index|modules|trainer_state)\.json|MLmodel")
_NOTED = ["layout", "architecture", "dtype", "epoch", "step", "learning_rate", "base_model", "license"]
_TENSORS = """
    WITH weights AS (
        SELECT path, format, regexp_extract(path[length($model) + 2:], '^(.*/)?') AS folder,
            regexp_replace(parse_filename(path), '-\\d+-of-\\d+', '') AS variant
        FROM parts JOIN artifacts USING (path) WHERE part = 'weights'
    ), chosen AS (
        FROM weights WHERE format = $format
        QUALIFY rank() OVER (PARTITION BY folder ORDER BY NOT contains(variant, 'model'), length(variant), variant) = 1
    )
    SELECT tensors.* REPLACE (folder || name AS name) FROM tensors JOIN chosen USING (path) ORDER BY name
"""


def inspect_folder(target: PathLike, checksum: bool) -> Artifact | None:
    """None if no file in it speaks of a model, so that a whole volume is not crawled by mistake."""
    path = spell(target)
    folder = open_folder(path)
    is_repository = path.rpartition("/")[2].startswith("models--")
    if not folder or not (is_repository or any(_MARKER.fullmatch(it) or has_model_suffix(it) for it in folder.names())):
        return None
    with connect_paths(target, RootOptions(checksum=checksum)) as connection:
        connection.execute(models_once())
        models = _rows(connection, "FROM models ORDER BY model")
        if is_repository and len(models) == 1 and models[0]["layout"] != "file":
            path = models[0]["model"]  # its one revision in a Hugging Face cache
        # Numbered shards go by the name of the first.
        own = [it for it in models if it["model"] == path or (len(models) == 1 and "-of-" in it["model"])]
        if not own and models:
            names = some(it["model"].removeprefix(f"{path}/") for it in models)
            raise FormatError(f"{shown(target)} is a folder with {plural(len(models), 'model')}: name one of {names}")
        return _merge(connection, own[0], path) if own else None


def _merge(connection: DuckDBPyConnection, model: dict[str, Any], path: str) -> Artifact:
    connection.execute("CREATE TEMP TABLE parts AS FROM model_files WHERE model = ?", [model["model"]])
    shared = {name: value for name, value in model.items() if name in Artifact.__struct_fields__ and name != "status"}
    whole = Artifact(path=path, **shared)
    if model["status"] == "incomplete":
        whole.fail(DamagedError(model["error"], kind="missing-companion"))
    else:
        whole.status = model["status"]
    whole.tensors = msgspec.convert(_rows(connection, _TENSORS, model=path, format=model["format"]), list[Tensor])
    whole.tensor_count = len(whole.tensors)
    imports = _rows(connection, "SELECT DISTINCT member, name FROM imports JOIN parts USING (path) ORDER BY ALL")
    whole.imports = msgspec.convert(imports, list[Import])
    for key in _NOTED:
        if model[key] is not None:
            whole.note(key, model[key])
    files = connection.execute(
        """SELECT path[length(?) + 2:], part, coalesce(content_fingerprint, sha256, settings['sha256']), sha256,
               artifacts.error_kind
           FROM parts JOIN files USING (path) LEFT JOIN artifacts USING (path) ORDER BY path""",
        [path],
    ).fetchall()
    for name, part, *_, error_kind in files:
        whole.note(f"{part}_file", name)
        if part == "weights" and whole.status != "ok":
            whole.error_kind = whole.error_kind or error_kind
    if any(sha256 for *_, sha256, _ in files):
        whole.content_fingerprint = hashlib.sha256(msgspec.json.encode([file[:3] for file in files])).hexdigest()
    return whole


def _rows(connection: DuckDBPyConnection, query: str, **parameters: object) -> list[dict[str, Any]]:
    rows = connection.sql(query, params=parameters or None)
    names = rows.columns
    return [dict(zip(names, row, strict=True)) for row in rows.fetchall()]
