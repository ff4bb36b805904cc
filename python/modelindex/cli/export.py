from typing import Annotated, Literal

from typer import Option

import modelindex
from modelindex.cli.options import AsOf, Warehouse
from modelindex.cli.output import Output


def export(
    *,
    path: Annotated[str, Option(metavar="GLOB", description="Only the models whose paths match.")] = "*",
    as_of: AsOf = None,
    warehouse: Warehouse = None,
    output: Output[Literal["cyclonedx"]],
) -> None:
    """It is CycloneDX 1.6, in JSON. Models have SHA-256 hashes in it if they were crawled with --checksum.
    For plain rows, use `query --format`.

    \b
    Example:
      modelindex export --format cyclonedx -o fleet.cdx.json
    """
    from modelindex.reports.cyclonedx import write_bom

    with modelindex.connect(warehouse, as_of=as_of) as connection, output.open() as stream:
        write_bom(connection, stream, path)
