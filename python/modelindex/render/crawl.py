"""What a crawl says when it is done. The parts of each line add up."""

from typing import IO

from msgspec.structs import astuple

from modelindex.reports.rows import to_json, write_rows
from modelindex.schema import Crawl
from modelindex.text import columns, plural, width_of


def write_summary(crawl: Crawl, format: str, stream: IO[str]) -> None:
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
