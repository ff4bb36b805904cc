import click

import modelindex
from modelindex.cli.options import PATH, warehouse_option
from modelindex.text import plural


@click.command
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=PATH)
@warehouse_option
def forget(paths: tuple[str, ...], warehouse: str | None) -> None:
    """A crawl never takes a missing root or a lost mount for deleted models; this does. No file is touched.

    \b
    Example:
      modelindex forget /mnt/old-nfs
    """
    done = modelindex.forget(paths, warehouse)
    print(f"Removed {plural(done.removed, 'model')} from the tables. Earlier crawls still show them.")
