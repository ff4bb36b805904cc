import sys
from pathlib import Path

import click

import modelindex
from modelindex.cli.options import as_of_option, format_option, output_option, warehouse_option
from modelindex.cli.output import opened
from modelindex.errors import UsageError
from modelindex.reports.rows import write_rows
from modelindex.storage.writing import replacing


@click.command
@click.argument("sql", metavar="[SQL|NAME|-]", required=False)
@click.option("--param", "-p", multiple=True, metavar="K=V", help="The value of $K. May be repeated.")
@as_of_option
@warehouse_option
@format_option("table", "json", "jsonl", "csv", "parquet")
@output_option
def query(
    sql: str | None, param: tuple[str, ...], as_of: str | None, warehouse: str | None, format: str, output: Path | None
) -> None:
    """It takes SQL, the name of a saved query, or - for SQL on stdin. With no argument,
    it lists the saved queries and the tables.

    \b
    Examples:
      modelindex query uses-operator --param operator=aten::gelu
      modelindex query "SELECT path FROM artifacts WHERE bytecode_version < 8"
    """
    import duckdb

    from modelindex.warehouse.queries import explain, run_query

    if format == "parquet" and (output is None or sql is None):
        raise UsageError("--format parquet needs a query and --output FILE")
    if sql is None:
        _write_catalogue(format, output)
        return
    text = _read_stdin() if sql == "-" else sql
    with modelindex.connect(warehouse, as_of=as_of) as connection:
        result = run_query(connection, text, _parameters(param))
        try:
            if format == "parquet" and output:
                with replacing(output) as draft:
                    result.write_parquet(str(draft), use_tmp_file=False)
            else:
                with opened(output) as stream:
                    write_rows(result.columns, result.iter_rows(), format, stream)
        except duckdb.Error as error:
            raise explain(error) from None


def _read_stdin() -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError("the SQL on stdin is not UTF-8: save it in that encoding") from None


def _parameters(pairs: tuple[str, ...]) -> dict[str, str]:
    if malformed := [pair for pair in pairs if "=" not in pair]:
        raise UsageError(f"--param {malformed[0]}: write it as NAME=VALUE")
    return dict(pair.split("=", 1) for pair in pairs)


def _write_catalogue(format: str, output: Path | None) -> None:
    from modelindex.schema import TABLES
    from modelindex.warehouse.engine import columns
    from modelindex.warehouse.queries import saved_queries

    queries = []
    for saved in saved_queries().values():
        options = (f"{name}={'...' if it.default is None else it.default}" for name, it in saved.parameters.items())
        queries.append((saved.name, saved.summary + "".join(f" [{option}]" for option in options)))
    tables = [(table, ", ".join(columns(table))) for table in TABLES]
    with opened(output) as stream:
        if format == "table":
            write_rows(["saved query", "answers [--param]"], queries, format, stream)
            print(file=stream)
            write_rows(["table", "columns"], tables, format, stream)
        else:
            rows = [*(("query", *row) for row in queries), *(("table", *row) for row in tables)]
            write_rows(["kind", "name", "description"], rows, format, stream)
