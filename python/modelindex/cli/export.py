from enum import StrEnum
from typing import Annotated

import typer

import modelindex
from modelindex.cli.options import AsOfOption, OutputOption, WarehouseOption
from modelindex.cli.output import opened


class ExportFormat(StrEnum):
    cyclonedx = "cyclonedx"


def export(
    path: Annotated[str, typer.Option(metavar="GLOB", help="Only the models whose paths match.")] = "*",
    as_of: AsOfOption = None,
    warehouse: WarehouseOption = None,
    format: Annotated[ExportFormat, typer.Option(help="CycloneDX 1.6, in JSON.")] = ExportFormat.cyclonedx,
    output: OutputOption = None,
) -> None:
    """Models have SHA-256 hashes in it if they were crawled with --checksum. For plain rows, use `query --format`.

    \b
    Example:
      modelindex export --format cyclonedx -o fleet.cdx.json
    """
    from modelindex.render.cyclonedx import write_bom

    with modelindex.connect(warehouse, as_of=as_of) as connection, opened(output) as stream:
        write_bom(connection, stream, path)
