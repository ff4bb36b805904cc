from functools import partial
from typing import Annotated, Literal

from typer import Option

import modelindex
from modelindex.cli.options import AsOf, Baseline, PolicyOptions, Warehouse
from modelindex.cli.output import Output
from modelindex.errors import UsageError


def export(
    *,
    path: Annotated[str, Option(metavar="GLOB", description="Only the models whose paths match.")] = "*",
    policy: PolicyOptions,
    baseline: Baseline = None,
    as_of: AsOf = None,
    warehouse: Warehouse = None,
    output: Output[Literal["cyclonedx", "parquet", "duckdb"]],
) -> None:
    """cyclonedx is an ML-BOM in JSON. parquet writes a folder and duckdb one file, each with the current rows
    of every table, and the findings of `check`.

    \b
    Examples:
      modelindex export --format cyclonedx -o fleet.cdx.json
      modelindex export --format parquet -o tables/
    """
    format = output.format
    if format == "cyclonedx":
        from modelindex.reports.cyclonedx import write_bom

        if policy.runtime or baseline:
            raise UsageError("a BOM holds no findings: --runtime and --baseline go with --format parquet or duckdb")
        with modelindex.connect(warehouse, as_of=as_of) as connection, output.open() as stream:
            write_bom(connection, stream, path)
        return
    if output.file is None:
        raise UsageError(f"--format {format} needs --output")
    import duckdb

    from modelindex.reports import tables
    from modelindex.warehouse.queries import explain
    from modelindex.warehouse.store import Store

    with modelindex.connect(warehouse, as_of=as_of) as connection:
        ((crawl, models),) = connection.execute("SELECT last_crawl(), count(*) FROM artifacts").fetchall()
        judge = partial(
            modelindex.check, None, warehouse, runtimes=policy.runtime, config=policy.config, baseline=baseline
        )
        result = judge(as_of=as_of if models else crawl)  # today's check refuses an empty warehouse
        if as_of is None and Store(warehouse).require_manifest().crawl_id != crawl:  # a crawl came in between
            result = judge(as_of=crawl)
        write = tables.write_database if format == "duckdb" else tables.write_parquet_folder
        try:
            write(connection, tables.flat_tables(connection, result.findings, path), output.file)
        except duckdb.Error as error:
            raise explain(error) from None
