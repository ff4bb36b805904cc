"""Flat tables for other tools: a folder of Parquet files, or one DuckDB file."""

import os
import shutil
import stat
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from modelindex.checks.context import glob_condition
from modelindex.checks.findings import Finding
from modelindex.errors import UsageError
from modelindex.outputs import require_replaceable
from modelindex.paths import spell
from modelindex.reports.rows import to_json
from modelindex.schema import TABLES
from modelindex.storage.urls import Url
from modelindex.storage.writing import exchange, replacing
from modelindex.warehouse.engine import literal

_FINDING_COLUMNS = ("rule", "severity", "path", "message", "fix", "subject")
_WHOLE = "_SUCCESS"
_NULLABLE_IN_PANDAS = {"BIGINT": "Int64", "UBIGINT": "UInt64", "INTEGER": "Int32", "BOOLEAN": "boolean"}


def flat_tables(connection: DuckDBPyConnection, findings: list[Finding], glob: str = "*") -> dict[str, str]:
    """A query for each table, narrowed to the models whose paths match, and their companions."""
    columns = {name: pa.array([getattr(each, name) for each in findings], pa.string()) for name in _FINDING_COLUMNS}
    connection.register("findings", pa.table(columns))
    queries = {table: f"FROM {table}" for table in [*TABLES, "findings"]}
    if glob == "*":
        return queries
    matches = glob_condition(glob, spell(Path.cwd()))
    if not connection.execute(f"FROM artifacts WHERE {matches} LIMIT 1").fetchall():
        raise UsageError(f"no model's path matches {glob}")
    narrowed = {
        table: f"{query} WHERE {matches}" for table, query in queries.items() if "path" in connection.sql(query).columns
    }
    narrowed["files"] += f" OR artifact IN (SELECT path FROM artifacts WHERE {matches})"
    return queries | narrowed


def write_result(connection: DuckDBPyConnection, result: DuckDBPyRelation, format: str, file: Path | Url) -> None:
    """In a DuckDB file, it is the table `result`."""
    connection.register("result", result)
    if format == "duckdb":
        write_database(connection, {"result": "FROM result"}, file)
    else:
        with replacing(file) as draft:
            _write_parquet(connection, "FROM result", draft)


def write_parquet_folder(connection: DuckDBPyConnection, queries: dict[str, str], folder: Path | Url) -> None:
    """`FOLDER/TABLE/TABLE.parquet`. Nothing is replaced until all are written, out of sight of a reader's glob.

    Where the folder cannot be swapped as a whole, `_SUCCESS` is there only while its tables are of one export.
    """
    names = {table: f"{table}/{table}.parquet" for table in queries}
    for name in names.values():
        require_replaceable(folder / name)
    if folder.is_file():
        raise UsageError(f"{folder} is a file: --format parquet writes a folder")
    if isinstance(folder, Path):
        (folder := folder.resolve()).mkdir(parents=True, exist_ok=True)
    is_swapped = isinstance(folder, Path) and _may_be_swapped(folder)
    near = None if isinstance(folder, Url) else folder.parent if is_swapped else folder
    with TemporaryDirectory(prefix=".draft-", dir=near) as drafts:
        draft = Path(drafts, "tables")
        for table, name in names.items():
            (draft / table).mkdir(parents=True)
            _write_parquet(connection, queries[table], draft / name)
        if isinstance(folder, Url):
            folder.delete([_WHOLE])
            for name in names.values():
                (folder / name).upload(draft / name)
            (folder / _WHOLE).upload(b"")
            return
        if is_swapped:
            shutil.copymode(folder, draft)
            if exchange(draft, folder):
                return
        (folder / _WHOLE).unlink(missing_ok=True)
        for name in names.values():
            (folder / name).parent.mkdir(exist_ok=True)
            shutil.move(draft / name, folder / name)
        (folder / _WHOLE).touch()


def _may_be_swapped(folder: Path) -> bool:
    """It holds at most an export, and a new folder in its place would differ in nothing that its readers need."""
    own = {*TABLES, "findings"}
    own |= {f"{table}/{table}.parquet" for table in own}
    found, parent = folder.stat(), folder.parent.stat()
    group = parent.st_gid if parent.st_mode & stat.S_ISGID else os.getegid()
    return (
        (found.st_dev, found.st_uid, found.st_gid) == (parent.st_dev, os.geteuid(), group)
        and os.access(folder.parent, os.W_OK)
        and not os.path.ismount(folder)
        and not Path.cwd().is_relative_to(folder)
        and all(str(path.relative_to(folder)) in own and not path.is_symlink() for path in folder.rglob("*"))
    )


def _write_parquet(connection: DuckDBPyConnection, query: str, file: Path) -> None:
    """Without its own metadata, pandas reads integers as floats wherever one is NULL."""
    columns = [
        {"name": name, "field_name": name, "pandas_type": kind.lower(), "numpy_type": kind, "metadata": None}
        for name, sql_type, *_ in connection.execute(f"DESCRIBE {query}").fetchall()
        if (kind := _NULLABLE_IN_PANDAS.get(sql_type))
    ]
    pandas = literal(to_json({"index_columns": [], "columns": columns}))
    options = f"FORMAT parquet, USE_TMP_FILE false, KV_METADATA {{pandas: {pandas}}}"
    connection.execute(f"COPY ({query}) TO {literal(str(file.absolute()))} ({options})")


def write_database(connection: DuckDBPyConnection, queries: dict[str, str], file: Path | Url) -> None:
    if Path(f"{file}.wal").exists():  # DuckDB would replay it into the new file
        raise UsageError(f"{file} is open for writing in a DuckDB: close it there, or name another file")
    with replacing(file) as draft:
        if not draft.is_file():
            raise UsageError(f"a DuckDB database cannot be written to {file}, which is no file")
        draft.unlink()  # DuckDB opens no empty file
        connection.execute(f"ATTACH {literal(str(draft))} AS exported")
        try:
            for table, query in queries.items():
                connection.execute(f"CREATE TABLE exported.{table} AS {query}")
        finally:
            connection.execute("DETACH exported")
