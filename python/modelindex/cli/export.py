from pathlib import Path

import click

import modelindex
from modelindex.cli.options import as_of_option, output_option, warehouse_option
from modelindex.cli.output import opened


@click.command
@click.option("--path", default="*", show_default=True, metavar="GLOB", help="Only the models whose paths match.")
@as_of_option
@warehouse_option
@click.option(
    "--format", type=click.Choice(["cyclonedx"]), default="cyclonedx", show_default=True, help="CycloneDX 1.6, in JSON."
)
@output_option
def export(path: str, as_of: str | None, warehouse: str | None, format: str, output: Path | None) -> None:
    """Models have SHA-256 hashes in it if they were crawled with --checksum. For plain rows, use `query --format`.

    \b
    Example:
      modelindex export --format cyclonedx -o fleet.cdx.json
    """
    from modelindex.reports.cyclonedx import write_bom

    with modelindex.connect(warehouse, as_of=as_of) as connection, opened(output) as stream:
        write_bom(connection, stream, path)
