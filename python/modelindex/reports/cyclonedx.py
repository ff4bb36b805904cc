"""The inventory as a CycloneDX ML-BOM: one component for each model, written as it is read."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote
from uuid import uuid4

from duckdb import DuckDBPyConnection

from modelindex._native import __version__
from modelindex.checks.context import glob_condition
from modelindex.errors import UsageError
from modelindex.paths import spell
from modelindex.reports.rows import to_json
from modelindex.warehouse.engine import columns

Json = dict[str, Any]

_PROPERTIES = [name for name in columns("artifacts") if name not in ("path", "sha256")]
_MODELS = """
    WITH signatures AS (
        SELECT
            path,
            list(shown ORDER BY graph, position) FILTER (direction = 'input') AS inputs,
            list(shown ORDER BY graph, position) FILTER (direction = 'output') AS outputs
        FROM (SELECT *, rtrim(concat(graph, ': ', name || ' ', dtype, shape::VARCHAR)) AS shown FROM ports)
        GROUP BY path
    ),
    backends AS (SELECT path, list_sort(list(DISTINCT backend)) AS backends FROM delegates GROUP BY path),
    companions AS (
        SELECT artifact AS path, list({location: files.path, size_bytes: size_bytes} ORDER BY files.path) AS companions
        FROM files WHERE artifact IS NOT NULL GROUP BY artifact
    ),
    origins AS (
        SELECT
            path,
            min(value) FILTER (key = 'hf_repository') AS repository,
            min(value) FILTER (key = 'hf_revision') AS revision
        FROM metadata WHERE starts_with(key, 'hf_') GROUP BY path
    )
    SELECT * REPLACE (strftime(modified_at, '%Y-%m-%dT%H:%M:%SZ') AS modified_at)
    FROM artifacts
    LEFT JOIN signatures USING (path) LEFT JOIN backends USING (path)
    LEFT JOIN companions USING (path) LEFT JOIN origins USING (path)
"""


def write_bom(connection: DuckDBPyConnection, stream: IO[str], path: str = "*") -> None:
    """`path` is a glob for the models to list."""
    matches = glob_condition(path, spell(Path.cwd()))
    [(models, unread, crawl_id)] = connection.execute(
        f"""SELECT (SELECT count(*) FROM artifacts WHERE {matches}), (SELECT count(*) FROM files WHERE unread),
                  (SELECT max(crawl_id) FROM crawls)"""
    ).fetchall()
    if not models and path != "*":
        raise UsageError(f"no model's path matches {path}: try a folder, as in /models/android, or *.ptl")
    header = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "serialNumber": uuid4().urn,
        "version": 1,
        "metadata": {
            "timestamp": datetime.now(UTC).replace(microsecond=0),
            "lifecycles": [{"phase": "discovery"}],
            "tools": {"components": [{"type": "application", "name": "modelindex", "version": __version__}]},
            "properties": _properties({"crawl_id": crawl_id, "unread_paths": unread}),
        },
        "compositions": [{"aggregate": "incomplete"}] if unread else [],
    }
    stream.write(to_json(header).removesuffix("}") + ',"components":[')
    for number, model in enumerate(_models(connection, matches)):
        stream.write(f"{',' if number else ''}\n{to_json(_component(model))}")
    stream.write("\n]}\n")


def _models(connection: DuckDBPyConnection, matches: str) -> Iterator[Json]:
    names = [column[0] for column in connection.execute(f"{_MODELS} WHERE {matches} ORDER BY path").description]
    while rows := connection.fetchmany(10_000):
        yield from (dict(zip(names, row, strict=True)) for row in rows)


def _component(model: Json) -> Json:
    component = {"type": "machine-learning-model", "bom-ref": model["path"], **_located(model["path"])}
    if model["repository"] and model["revision"]:
        component["version"] = model["revision"]
        if model["repository"].count("/") < 2:  # a purl cannot name a data set or a space
            component["purl"] = f"pkg:huggingface/{quote(model['repository'])}@{quote(model['revision'], safe='')}"
    if model["sha256"]:
        component["hashes"] = [{"alg": "SHA-256", "content": model["sha256"]}]
    if ports := {side: [{"format": port} for port in model[side]] for side in ("inputs", "outputs") if model[side]}:
        component["modelCard"] = {"modelParameters": ports}
    component["properties"] = _properties({name: model[name] for name in _PROPERTIES})
    for backend in model["backends"] or ():
        component["properties"] += _properties({"delegate": backend})
    if model["companions"]:
        component["components"] = [
            {"type": "file", **_located(it["location"]), "properties": _properties({"size_bytes": it["size_bytes"]})}
            for it in model["companions"]
        ]
    return component


def _located(path: str) -> Json:
    return {"name": path.rpartition("/")[2], "evidence": {"occurrences": [{"location": path}]}}


def _properties(facts: Json) -> list[Json]:
    return [
        {"name": f"modelindex:{name}", "value": str(value).lower() if isinstance(value, bool) else str(value)}
        for name, value in facts.items()
        if value is not None
    ]
