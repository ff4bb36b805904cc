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
from modelindex.models import models_once
from modelindex.paths import spell
from modelindex.reports.rows import to_json
from modelindex.warehouse.engine import columns
from modelindex.warehouse.queries import with_saved_queries

Json = dict[str, Any]

_OF_MAIN_FILE = [name for name in columns("artifacts") if name not in (*columns("models"), "path", "sha256")]
_PROPERTIES = [name for name in (*columns("models"), *_OF_MAIN_FILE) if name not in ("model", "name")]
_SPDX_IDS = {
    name.lower(): name
    for name in [
        "Apache-2.0",
        "MIT",
        "BSD-2-Clause",
        "BSD-3-Clause",
        "CC0-1.0",
        "CC-BY-4.0",
        "CC-BY-SA-4.0",
        "CC-BY-NC-4.0",
    ]
}
"""The Hub's commonest licences that SPDX knows. Any other goes by its name."""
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
    parts AS (
        SELECT model, list({
            location: path, part: part, size_bytes: files.size_bytes, sha256: coalesce(sha256, settings['sha256'])
        } ORDER BY path) AS parts
        FROM model_files JOIN files USING (path) LEFT JOIN artifacts USING (path) WHERE path <> model GROUP BY model
    ),
    origins AS (
        SELECT
            path,
            min(value) FILTER (key = 'hf_repository') AS repository,
            min(value) FILTER (key = 'hf_revision') AS revision
        FROM metadata WHERE starts_with(key, 'hf_') GROUP BY path
    )
    SELECT * REPLACE (strftime(modified_at, '%Y-%m-%dT%H:%M:%SZ') AS modified_at)
    FROM listed LEFT JOIN (SELECT path, sha256, MAIN_COLUMNS FROM artifacts) USING (path)
    LEFT JOIN signatures USING (path) LEFT JOIN backends USING (path)
    LEFT JOIN parts USING (model) LEFT JOIN origins USING (path)
    ORDER BY model
""".replace("MAIN_COLUMNS", ", ".join(_OF_MAIN_FILE))


def write_bom(connection: DuckDBPyConnection, stream: IO[str], path: str = "*") -> None:
    """`path` is a glob for the models to list."""
    matches = glob_condition(path, spell(Path.cwd()))
    connection.execute(models_once())
    connection.execute(
        f"""CREATE OR REPLACE TEMP TABLE listed AS FROM {with_saved_queries("saved_query('_main-files')")}
            WHERE {"true" if path == "*" else f"model IN (SELECT model FROM model_files WHERE {matches})"}"""
    )
    [(models, unread, crawl_id)] = connection.execute(
        """SELECT (SELECT count(*) FROM listed), (SELECT count(*) FROM files WHERE unread),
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
    for number, model in enumerate(_models(connection)):
        stream.write(f"{',' if number else ''}\n{to_json(_component(model))}")
    stream.write("\n]}\n")


def _models(connection: DuckDBPyConnection) -> Iterator[Json]:
    names = [column[0] for column in connection.execute(_MODELS).description]
    while rows := connection.fetchmany(10_000):
        yield from (dict(zip(names, row, strict=True)) for row in rows)


def _component(model: Json) -> Json:
    component = {"type": "machine-learning-model", "bom-ref": model["model"], **_located(model["model"])}
    component["name"] = model["name"]
    if license := model["license"]:
        known = _SPDX_IDS.get(license.lower())
        component["licenses"] = [{"license": {"id": known} if known else {"name": license}}]
    if model["base_model"]:
        component["pedigree"] = {"ancestors": [{"type": "machine-learning-model", "name": model["base_model"]}]}
    if model["repository"] and model["revision"]:
        component["version"] = model["revision"]
        if model["repository"].count("/") < 2:  # a purl cannot name a data set or a space
            component["purl"] = f"pkg:huggingface/{quote(model['repository'])}@{quote(model['revision'], safe='')}"
    if model["path"] == model["model"]:
        component |= _hashes(model)
    card: Json = {side: [{"format": port} for port in model[side]] for side in ("inputs", "outputs") if model[side]}
    if model["architecture"]:
        card["modelArchitecture"] = model["architecture"]
    if card:
        component["modelCard"] = {"modelParameters": card}
    component["properties"] = _properties({name: model[name] for name in _PROPERTIES})
    for backend in model["backends"] or ():
        component["properties"] += _properties({"delegate": backend})
    if model["parts"]:
        component["components"] = list(map(_file, model["parts"]))
    return component


def _file(file: Json) -> Json:
    properties = _properties({name: file[name] for name in ("part", "size_bytes")})
    return {"type": "file", **_located(file["location"]), **_hashes(file), "properties": properties}


def _hashes(file: Json) -> Json:
    return {"hashes": [{"alg": "SHA-256", "content": file["sha256"]}]} if file["sha256"] else {}


def _located(path: str) -> Json:
    return {"name": path.rpartition("/")[2], "evidence": {"occurrences": [{"location": path}]}}


def _properties(facts: Json) -> list[Json]:
    return [
        {"name": f"modelindex:{name}", "value": str(value).lower() if isinstance(value, bool) else str(value)}
        for name, value in facts.items()
        if value is not None
    ]
