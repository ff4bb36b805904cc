import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Thread
from typing import Annotated, Literal

from typer import Argument, Option

import modelindex
from modelindex.cli.options import AsOf, Warehouse
from modelindex.cli.output import Destination, Output, RowFormat, note
from modelindex.errors import UsageError
from modelindex.reports.rows import write_rows


def query(
    *,
    sql: Annotated[str | None, Argument(metavar="SQL|NAME|-", hidden=True)] = None,
    param: Annotated[
        tuple[str, ...], Option("--param", "-p", metavar="K=V", description="The value of $K. May be repeated.")
    ] = (),
    as_of: AsOf = None,
    warehouse: Warehouse = None,
    output: Output[Literal[RowFormat, "parquet", "duckdb", "yaml"]],
) -> None:
    """It takes SQL, the name of a saved query, or - for SQL on stdin. With no argument,
    it lists the saved queries and the tables. As YAML, operator-union is the operator list of a selective build.

    \b
    Examples:
      modelindex query uses-operator --param operator=aten::gelu
      modelindex query "SELECT path FROM artifacts WHERE bytecode_version < 8"
      modelindex query operator-union -p path=android -o selected_operators.yaml
    """
    import duckdb

    from modelindex.warehouse.queries import explain, run_query

    format = output.format
    if format in ("parquet", "duckdb") and (output.file is None or sql is None):
        raise UsageError(f"--format {format} needs a query and --output FILE")
    if format == "yaml":
        _write_build_list(sql, _parameters(param), warehouse, as_of, output)
        return
    if sql is None:
        _write_catalogue(format, output)
        return
    text = _read_stdin() if sql == "-" else sql
    with modelindex.connect(warehouse, as_of=as_of) as connection, _on_ctrl_c(connection.interrupt):
        result = run_query(connection, text, _parameters(param))
        try:
            if format in ("parquet", "duckdb") and output.file:
                from modelindex.reports.tables import write_result

                write_result(connection, result, format, output.file)
            else:
                with output.open() as stream:
                    write_rows(result.columns, result.iter_rows(), format, stream)
        except duckdb.Error as error:
            raise explain(error) from None


@contextmanager
def _on_ctrl_c(interrupt: Callable[[], object]) -> Iterator[None]:
    """DuckDB notices no signal while it waits for its own threads, so another one is woken."""
    reading, writing = os.pipe()

    def watch() -> None:
        while numbers := os.read(reading, 16):
            if signal.SIGINT in numbers:
                interrupt()

    os.set_blocking(writing, False)
    before = signal.set_wakeup_fd(writing)
    (watcher := Thread(target=watch, daemon=True)).start()
    try:
        yield
    finally:
        signal.set_wakeup_fd(before)
        os.close(writing)
        watcher.join()
        os.close(reading)


def _write_build_list(
    name: str | None, parameters: dict[str, str], warehouse: Warehouse, as_of: AsOf, output: Destination
) -> None:
    from modelindex.checks.runtimes.build_lists import build_list
    from modelindex.warehouse.queries import resolve

    if name not in ("operator-union", "operator_union"):
        raise UsageError("only the saved query operator-union is written as YAML: add --format json")
    with modelindex.connect(warehouse, as_of=as_of) as connection:
        found = build_list(connection, resolve(name, parameters)[1], output.file.name if output.file else "")
    with output.open() as stream:
        stream.write(found.text)
    for omission in found.omissions:
        note(omission)


def _read_stdin() -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError("the SQL on stdin is not UTF-8: save it in that encoding") from None


def _parameters(pairs: tuple[str, ...]) -> dict[str, str]:
    if malformed := [pair for pair in pairs if "=" not in pair]:
        raise UsageError(f"--param {malformed[0]}: write it as NAME=VALUE")
    return dict(pair.split("=", 1) for pair in pairs)


def _write_catalogue(format: str, output: Destination) -> None:
    from modelindex.schema import TABLES
    from modelindex.warehouse.engine import columns
    from modelindex.warehouse.queries import saved_queries

    queries = []
    for saved in saved_queries().values():
        options = (f"{name}={'...' if it.default is None else it.default}" for name, it in saved.parameters.items())
        queries.append((saved.name, saved.summary + "".join(f" [{option}]" for option in options)))
    tables = [(table, ", ".join(columns(table))) for table in TABLES]
    with output.open() as stream:
        if format == "table":
            write_rows(["saved query", "answers [--param]"], queries, format, stream)
            print(file=stream)
            write_rows(["table", "columns"], tables, format, stream)
        else:
            rows = [*(("query", *row) for row in queries), *(("table", *row) for row in tables)]
            write_rows(["kind", "name", "description"], rows, format, stream)
