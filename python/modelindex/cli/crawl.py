from typing import Annotated

import typer

import modelindex
from modelindex.cli.options import FormatOption, OutputOption, RowFormat, WarehouseOption, chosen_format
from modelindex.cli.output import opened
from modelindex.cli.progress import progress_bar
from modelindex.render.crawl import write_summary


def crawl(
    roots: Annotated[
        list[str], typer.Argument(metavar="ROOT...", help="Folders, files, or s3://, gs:// and az:// URLs.")
    ],
    jobs: Annotated[
        int | None, typer.Option("--jobs", "-j", metavar="N", help="Files read at once.  [default: one per core]")
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Leave out what matches, at any depth. May be repeated.")
    ] = None,
    follow_links: Annotated[bool, typer.Option("--follow-links", help="Enter links to folders.")] = False,
    checksum: Annotated[
        bool, typer.Option("--checksum", help="Read every byte of each model: its SHA-256, and every zip CRC.")
    ] = False,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Have the workers of this Dask scheduler read the files.")
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Read every file again, changed or not.")] = False,
    keep_history: Annotated[
        str | None,
        typer.Option(metavar="DAYS|forever", help="Drop older history, now and in later crawls.  [at first: forever]"),
    ] = None,
    warehouse: WarehouseOption = None,
    format: FormatOption = None,
    output: OutputOption = None,
) -> None:
    """A damaged or unreadable file becomes a row with its cause, and the exit code stays 0.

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
                exclude=exclude or (),
                follow_links=follow_links,
                checksum=checksum,
                scheduler=scheduler,
                full=full,
                keep_history=keep_history,
                progress=progress,
            )
        write_summary(done, chosen_format(format, output, RowFormat), stream)
