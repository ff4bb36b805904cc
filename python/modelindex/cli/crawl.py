from pathlib import Path

import click

import modelindex
from modelindex.cli.options import PATH, ROW_FORMATS, format_option, output_option, warehouse_option
from modelindex.cli.output import opened
from modelindex.cli.progress import progress_bar
from modelindex.render.crawl import write_summary


@click.command
@click.argument("roots", metavar="ROOT...", nargs=-1, required=True, type=PATH)
@click.option("--jobs", "-j", type=int, metavar="N", help="Files read at once.  [default: one per core]")
@click.option("--exclude", multiple=True, metavar="GLOB", help="Leave out what matches, at any depth. May be repeated.")
@click.option("--follow-links", is_flag=True, help="Enter links to folders.")
@click.option("--checksum", is_flag=True, help="Read every byte of each model: its SHA-256, and every zip CRC.")
@click.option("--scheduler", metavar="ADDRESS", help="Have the workers of this Dask scheduler read the files.")
@click.option("--full", is_flag=True, help="Read every file again, changed or not.")
@click.option(
    "--keep-history", metavar="DAYS|forever", help="Drop older history, now and in later crawls.  [at first: forever]"
)
@warehouse_option
@format_option(*ROW_FORMATS)
@output_option
def crawl(
    roots: tuple[str, ...],
    jobs: int | None,
    exclude: tuple[str, ...],
    follow_links: bool,
    checksum: bool,
    scheduler: str | None,
    full: bool,
    keep_history: str | None,
    warehouse: str | None,
    format: str,
    output: Path | None,
) -> None:
    """A root is a folder, a file, or an s3://, gs:// or az:// URL. A damaged or
    unreadable file becomes a row with its cause, and the exit code stays 0.

    \b
    Example:
      modelindex crawl /models --exclude .git --exclude '*.tmp'
    """
    with opened(output) as stream:
        with progress_bar("Reading") as progress:
            done = modelindex.crawl(
                roots,
                warehouse,
                jobs=jobs,
                exclude=exclude,
                follow_links=follow_links,
                checksum=checksum,
                scheduler=scheduler,
                full=full,
                keep_history=keep_history,
                progress=progress,
            )
        write_summary(done, format, stream)
