import sys
from collections.abc import Iterable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from modelindex.checks.runtimes import Runtime, known_runtimes, resolve_runtime
from modelindex.checks.runtimes.facts import Loader
from modelindex.cli.options import FormatOption, OutputOption, RowFormat, chosen_format
from modelindex.cli.output import opened
from modelindex.render.rows import Row, write_rows
from modelindex.render.text import printable
from modelindex.render.verdicts import write_verdicts

runtime = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="""A runtime is what `check --runtime` holds models against.

    \b
      torch-lite==1.13            a release: torch, torch-lite, executorch or paddle
      torch-lite==1.13:ops.yaml   that release, built with only the listed operators
      ops.yaml                    a selective build's operator list alone
      server.json                 what `runtime dump` wrote
      app.yaml                    a release and what your app links on top of it:
                                    extends: executorch==1.4
                                    backends: [CoreMLBackend]
                                    operators: [my::op.out]
    """,
)


class LoaderChoice(StrEnum):
    torch = "torch"
    torch_lite = "torch-lite"
    executorch = "executorch"
    paddle = "paddle"


@runtime.command("list")
def list_runtimes(format: FormatOption = None, output: OutputOption = None) -> None:
    """List the releases that modelindex has facts on."""
    columns = ["runtime", "release", "archive", "bytecode", "export_schema", "operators"]
    _write(columns, map(_summary, known_runtimes()), format, output)


@runtime.command()
def show(
    spec: Annotated[str, typer.Argument(metavar="RUNTIME", help="A release such as torch==2.13, or a runtime file.")],
    operators: Annotated[bool, typer.Option("--operators", help="List its operators and their arguments.")] = False,
    format: FormatOption = None,
    output: OutputOption = None,
) -> None:
    """Show what is known of one runtime."""
    loaders = resolve_runtime(spec).loaders
    describe, columns = (_operators, ["operator", "arguments"]) if operators else (_facts, ["fact", "value"])
    _write(["loader", *columns], ((it.name, *row) for it in loaders for row in describe(it)), format, output)


@runtime.command()
def dump(
    python: Annotated[str, typer.Option(metavar="PATH", help="A Python, 3.7 or later, that has the framework.")],
    loader: Annotated[
        list[LoaderChoice] | None, typer.Option(help="May be repeated.  [default: all that are installed]")
    ] = None,
    imports: Annotated[
        list[str] | None,
        typer.Option("--import", metavar="MODULE", help="A module that registers operators, such as torchvision."),
    ] = None,
    output: OutputOption = None,
) -> None:
    """Describe an installed framework, as a file for --runtime.

    \b
    Example:
      modelindex runtime dump --python /srv/venv/bin/python --import torchvision -o server.json
    """
    from modelindex.frameworks.dump import dump_runtime

    described, failures = dump_runtime(python, [choice.value for choice in loader or ()], imports or ())
    for failure in failures:
        print(f"note: {printable(failure)}. The dump will not judge its models.", file=sys.stderr)
    with opened(output) as stream:
        print(msgspec.json.format(msgspec.json.encode(described), indent=1).decode(), file=stream)


@runtime.command()
def which(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Models, or folders of them.")],
    format: FormatOption = None,
    output: OutputOption = None,
) -> None:
    """Show which known releases load a model, and why the others do not.

    \b
    Example:
      modelindex runtime which model.ptl
    """
    from modelindex.checks.runtimes.which import Verdict, which_releases
    from modelindex.pipeline.ad_hoc import connect_paths

    with connect_paths(paths) as connection:
        verdicts = which_releases(connection)
    if chosen_format(format, output, RowFormat) is RowFormat.table:
        with opened(output) as stream:
            write_verdicts(verdicts, stream)
    else:
        _write(Verdict._fields, verdicts, format, output)


def _write(columns: Sequence[str], rows: Iterable[Row], format: RowFormat | None, output: Path | None) -> None:
    with opened(output) as stream:
        write_rows(list(columns), rows, chosen_format(format, output, RowFormat), stream)


def _summary(release: Runtime) -> Row:
    (loader,) = release.loaders
    versions = _versions(loader)
    ranges = (versions.get(name) for name in ("archive", "bytecode", "export_schema"))
    return (release.name, loader.facts.release, *ranges, len(loader.facts.operators or ()))


def _versions(loader: Loader) -> dict[str, str]:
    other_loaders = "export_schema" if loader.name == "torch-lite" else "bytecode"
    return {
        name: str(low) if low == high else f"{low} to {high}"
        for name, (low, high) in loader.facts.versions.items()
        if name != other_loaders
    }


def _facts(loader: Loader) -> list[Row]:
    facts = loader.facts
    rows = {
        "release": facts.release,
        "formats": ", ".join(loader.formats),
        **_versions(loader),
        "operators": str(len(_operators(loader)) or ""),
        "classes": ", ".join(facts.classes or ()),
        "backends": ", ".join(facts.backends or ()),
        "lacks": ", ".join(name for name, present in sorted(facts.features.items()) if not present),
    }
    return [(name, value) for name, value in rows.items() if value]


def _operators(loader: Loader) -> list[Row]:
    known, selection = loader.facts.operators or {}, loader.selection
    names = selection.operators | selection.families if selection else known
    return [(name, known.get(name)) for name in sorted(names)]
