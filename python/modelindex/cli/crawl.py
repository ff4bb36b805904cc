from typing import IO, Annotated

from msgspec.structs import astuple
from typer import Argument, Option

import modelindex
from modelindex.cli.options import Checksum, Exclude, Jobs, Warehouse
from modelindex.cli.output import Output, RowFormat
from modelindex.cli.progress import progress_bar
from modelindex.reports.rows import to_json, write_rows
from modelindex.schema import Crawl
from modelindex.text import columns, plural, width_of


def crawl(
    *,
    roots: Annotated[tuple[str, ...], Argument(metavar="ROOT", hidden=True)],
    jobs: Jobs = None,
    exclude: Exclude = (),
    follow_links: Annotated[bool, Option("--follow-links", description="Enter links to folders.")] = False,
    checksum: Checksum = False,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", description="Have the workers of this Dask scheduler read the files.")
    ] = None,
    full: Annotated[bool, Option("--full", description="Read every file again, changed or not.")] = False,
    keep_history: Annotated[
        str | None,
        Option(metavar="DAYS|forever", description="Drop older history, now and in later crawls.  [at first: forever]"),
    ] = None,
    warehouse: Warehouse = None,
    output: Output[RowFormat],
) -> None:
    """A root is a folder, a file, or an s3://, gs:// or az:// URL. A damaged or
    unreadable file becomes a row with its cause, and the exit code stays 0.

    \b
    Example:
      modelindex crawl /models --exclude .git --exclude '*.tmp'
    """
    with output.open() as stream:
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
        _write_summary(done, output.format, stream)


def _write_summary(crawl: Crawl, format: str, stream: IO[str]) -> None:
    """The parts of each line add up."""
    if format == "json":
        print(to_json(crawl, indent=2), file=stream)
    elif format != "table":
        write_rows(crawl.__struct_fields__, [astuple(crawl)], format, stream)
    else:
        seconds = (crawl.finished_at - crawl.started_at).total_seconds()
        read = f"{crawl.files_read:,} of {plural(crawl.files, 'file')}"
        print(f"Crawl {crawl.crawl_id} took {seconds:.2f} s and read {read}.", file=stream)
        rows = [["", name, ", ".join(parts)] for name, parts in _counts(crawl).items() if parts]
        stream.writelines(f"{line}\n" for line in columns(rows, width=width_of(stream)))
        if crawl.ok < crawl.models or crawl.skipped:
            print("`modelindex query problems` says why a file is not ok or was skipped.", file=stream)


def _counts(crawl: Crawl) -> dict[str, list[str]]:
    kinds = {"companion": crawl.companions, "archive": crawl.archives, "other file": crawl.other_files}
    faults = {"damaged": crawl.damaged, "unreadable": crawl.unreadable, "refused": crawl.refused}
    changes = f"{crawl.added:,} added, {crawl.modified:,} modified, {crawl.unchanged:,} unchanged"
    return {
        "files": [
            plural(crawl.models, "model"),
            *(plural(count, kind) for kind, count in kinds.items() if count),
            *_nonzero({"skipped": crawl.skipped}),
        ],
        "formats": _nonzero(dict(sorted(crawl.formats.items(), key=lambda item: -item[1]))),
        "status": _nonzero({"ok": crawl.ok} | faults),
        "changes": [f"{changes}; {crawl.removed:,} removed"],
    }


def _nonzero(counts: dict[str, int]) -> list[str]:
    return [f"{count:,} {name}" for name, count in counts.items() if count]
