from typing import Annotated

import typer

import modelindex
from modelindex.cli.options import WarehouseOption
from modelindex.render.text import plural


def forget(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Folders, files or URLs, as they were crawled.")],
    warehouse: WarehouseOption = None,
) -> None:
    """A crawl never takes a missing root or a lost mount for deleted models; this does. No file is touched.

    \b
    Example:
      modelindex forget /mnt/old-nfs
    """
    done = modelindex.forget(paths, warehouse)
    print(f"Removed {plural(done.removed, 'model')} from the tables. Earlier crawls still show them.")
