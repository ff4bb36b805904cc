from typing import Annotated

from typer import Argument

import modelindex
from modelindex.cli.options import Warehouse
from modelindex.text import plural


def forget(
    paths: Annotated[tuple[str, ...], Argument(metavar="PATH", hidden=True)], warehouse: Warehouse = None
) -> None:
    """A crawl never takes a missing root or a lost mount for deleted models; this does. No file is touched.

    \b
    Example:
      modelindex forget /mnt/old-nfs
    """
    done = modelindex.forget(paths, warehouse)
    print(f"Removed {plural(done.removed, 'model file')} from the tables. Earlier crawls still show them.")
