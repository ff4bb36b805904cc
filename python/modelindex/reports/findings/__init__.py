"""A check's result, for people and for machines."""

from importlib import import_module
from typing import IO

from msgspec.structs import astuple

from modelindex.checks.findings import CheckResult, Finding
from modelindex.reports.rows import to_json, write_rows

SCHEMA_VERSION = 1


def write_findings(result: CheckResult, format: str, stream: IO[str], everything: bool = False) -> None:
    """`table` and `markdown` show examples of each group, unless told to show everything. The others are complete."""
    if format == "json":
        document = {"schema_version": SCHEMA_VERSION, "findings": result.findings, "summary": result.summary}
        print(to_json(document, indent=1), file=stream)
    elif format in ("jsonl", "csv"):
        write_rows(Finding.__struct_fields__, map(astuple, result.findings), format, stream)
    elif format in ("table", "markdown"):
        import_module(f"{__name__}.{format}").write(result, stream, everything)
    else:
        import_module(f"{__name__}.{format}").write(result, stream)
