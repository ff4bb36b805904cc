import shlex
from pathlib import Path
from typing import IO, Annotated

from msgspec.structs import astuple
from typer import Argument, Option

import modelindex
from modelindex.checks.reading import find_policy
from modelindex.cli.options import Exclude, Jobs, Warehouse
from modelindex.cli.output import Output, RowFormat, note
from modelindex.cli.progress import progress_bar
from modelindex.crawler.options import RootOptions, decode
from modelindex.reports.rows import to_json, write_rows
from modelindex.schema import Crawl
from modelindex.text import columns, plural, width_of
from modelindex.warehouse.store import Store


def crawl(
    *,
    roots: Annotated[tuple[str, ...], Argument(metavar="ROOT", hidden=True)],
    jobs: Jobs = None,
    exclude: Exclude = (),
    follow_links: Annotated[
        bool | None, Option("--follow-links/--no-follow-links", description="Enter symlinks to folders.")
    ] = None,
    checksum: Annotated[
        bool | None,
        Option("--checksum/--no-checksum", description="Read every byte: SHA-256, and every zip CRC."),
    ] = None,
    enter_all: Annotated[
        bool | None,
        Option(
            "--enter-all/--no-enter-all",
            description="Also read .git, .dvc/cache, snapshot folders, site-packages and unfinished transfers.",
        ),
    ] = None,
    reset_options: Annotated[
        bool, Option("--reset-options", description="First drop the options that are remembered for these roots.")
    ] = False,
    allow_removal: Annotated[
        bool, Option("--allow-removal", description="Confirm that most of a large root's models are gone.")
    ] = False,
    config: Annotated[
        Path | None, Option(metavar="FILE", readable=False, description="The policy.  [default: the nearest]")
    ] = None,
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
    unreadable file becomes a row with its cause, and the exit code stays 0. The warehouse
    remembers --exclude, --follow-links, --checksum and --enter-all for each root.

    \b
    Example:
      modelindex crawl /models --exclude scratch --exclude '*.bak'
    """
    store = Store(warehouse)
    with output.open() as stream:
        with progress_bar("Reading") as progress, progress_bar("Reading", in_bytes=True) as byte_progress:
            done = modelindex.crawl(
                roots,
                store,
                jobs=jobs,
                exclude=exclude,
                follow_links=follow_links,
                checksum=checksum,
                enter_all=enter_all,
                reset_options=reset_options,
                defaults=_policy_options(config),
                allow_removal=allow_removal,
                scheduler=scheduler,
                full=full,
                keep_history=keep_history,
                progress=progress,
                byte_progress=byte_progress,
            )
        _write_summary(done, store, output.format, stream)
    if done.crawl_id == 1:
        note(f"made a new warehouse in {store.name}")
    for root, own in decode(store.require_manifest().roots).items():
        if root in done.roots and (flags := _flags(own)):
            note(f"{root} is crawled with {flags}, until --reset-options")


def _policy_options(config: Path | None) -> RootOptions | None:
    if (file := find_policy(config)) is None:
        return None
    from modelindex.checks.policy import load_policy  # it reads every rule, which is a tenth of a crawl's start

    return load_policy(file).root_options


def _flags(options: RootOptions) -> str:
    switches = {
        "--follow-links": options.follow_links,
        "--checksum": options.checksum,
        "--enter-all": options.enter_all,
    }
    excludes = (f"--exclude {shlex.quote(glob)}" for glob in options.exclude)
    return " ".join([*excludes, *(flag for flag, is_on in switches.items() if is_on)])


def _write_summary(crawl: Crawl, store: Store, format: str, stream: IO[str]) -> None:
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
        # Counting them takes DuckDB, which a script should not wait for.
        if crawl.files_read and crawl.models and stream.isatty():
            with modelindex.connect(store) as connection:
                [(models,)] = connection.execute("SELECT count(*) FROM models").fetchall()
            print(f"The warehouse holds {plural(models, 'model')}: `modelindex query models` lists them.", file=stream)
        if crawl.ok < crawl.models or crawl.skipped > sum((crawl.left_out or {}).values()):
            print("`modelindex query problems` says why a file is not ok or was skipped.", file=stream)


def _counts(crawl: Crawl) -> dict[str, list[str]]:
    kinds = {"companion": crawl.companions, "archive": crawl.archives, "other file": crawl.other_files}
    faults = {"damaged or incomplete": crawl.damaged, "unreadable": crawl.unreadable, "refused": crawl.refused}
    moved = f"{crawl.moved:,} moved, " if crawl.moved else ""
    changes = f"{crawl.added:,} added, {crawl.modified:,} modified, {moved}{crawl.unchanged:,} unchanged"
    left_out = ", ".join(plural(count, kind) for kind, count in (crawl.left_out or {}).items())
    return {
        "files": [
            plural(crawl.models, "model file"),
            *(plural(count, kind) for kind, count in kinds.items() if count),
            *_nonzero({"skipped": crawl.skipped}),
        ],
        "left out": [f"{left_out} (--enter-all reads them)"] if left_out else [],
        "formats": _nonzero(dict(sorted(crawl.formats.items(), key=lambda item: -item[1]))),
        "status": [f"{plural(crawl.ok, 'file')} ok", *_nonzero(faults)] if crawl.models else [],
        "changes": [f"{changes}; {crawl.removed:,} removed"],
    }


def _nonzero(counts: dict[str, int]) -> list[str]:
    return [f"{count:,} {name}" for name, count in counts.items() if count]
