from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import get_args

import click
import msgspec

from modelindex.checks.runtimes import Runtime, known_runtimes, resolve_runtime
from modelindex.checks.runtimes.facts import Loader, LoaderName
from modelindex.cli.options import PATH, ROW_FORMATS, format_option, output_option
from modelindex.cli.output import note, opened
from modelindex.render.verdicts import write_verdicts
from modelindex.reports.rows import Row, write_rows


@click.group
def runtime() -> None:
    """A runtime is what `check --runtime` holds models against.

    \b
      torch-lite==1.13            a release that `runtime list` names
      torch-lite==1.13:ops.yaml   that release, built with only those operators
      ops.yaml                    a selective build's operator list alone
      server.json                 what `runtime dump` wrote
      app.yaml                    a release and what your app links on top of it:
                                    extends: executorch==1.4
                                    backends: [CoreMLBackend]
                                    operators: [my::op.out]

    \b
    Example:
      modelindex runtime which model.ptl
    """


@runtime.command("list")
@format_option(*ROW_FORMATS)
@output_option
def list_runtimes(format: str, output: Path | None) -> None:
    """List the releases that modelindex has facts on.

    \b
    Example:
      modelindex runtime list --format json
    """
    columns = ["runtime", "release", "archive", "bytecode", "export_schema", "operators"]
    _write(columns, map(_summary, known_runtimes()), format, output)


@runtime.command()
@click.argument("spec", metavar="RUNTIME")
@click.option("--operators", is_flag=True, help="List its operators and their arguments.")
@format_option(*ROW_FORMATS)
@output_option
def show(spec: str, operators: bool, format: str, output: Path | None) -> None:
    """Show what is known of one runtime.

    \b
    Example:
      modelindex runtime show torch-lite==1.13 --operators
    """
    loaders = resolve_runtime(spec).loaders
    describe, columns = (_operators, ["operator", "arguments"]) if operators else (_facts, ["fact", "value"])
    _write(["loader", *columns], ((it.name, *row) for it in loaders for row in describe(it)), format, output)


@runtime.command()
@click.option("--python", required=True, metavar="PATH", help="A Python, 3.7 or later, that has the framework.")
@click.option(
    "--loader",
    type=click.Choice(get_args(LoaderName)),
    multiple=True,
    help="May be repeated.  [default: all that are installed]",
)
@click.option(
    "--import",
    "imports",
    multiple=True,
    metavar="MODULE",
    help="A module that registers operators, such as torchvision.",
)
@output_option
def dump(python: str, loader: tuple[LoaderName, ...], imports: tuple[str, ...], output: Path | None) -> None:
    """Describe an installed framework, as a file for --runtime.

    \b
    Examples:
      modelindex runtime dump --python /srv/venv/bin/python -o server.json
      modelindex runtime dump --python .venv --import torchvision -o app.json
    """
    from modelindex.frameworks.dump import dump_runtime

    described, failures = dump_runtime(python, loader, imports)
    for failure in failures:
        note(f"{failure}. The dump will not judge its models.")
    with opened(output) as stream:
        print(msgspec.json.format(msgspec.json.encode(described), indent=1).decode(), file=stream)


@runtime.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=PATH)
@format_option(*ROW_FORMATS)
@output_option
def which(paths: tuple[str, ...], format: str, output: Path | None) -> None:
    """Show which known releases load a model, and why the others do not.

    \b
    Example:
      modelindex runtime which model.ptl
    """
    from modelindex.checks.runtimes.which import Verdict, which_releases
    from modelindex.crawler.ad_hoc import connect_paths

    with connect_paths(paths) as connection:
        verdicts = which_releases(connection)
    if format == "table":
        with opened(output) as stream:
            write_verdicts(verdicts, stream)
    else:
        _write(Verdict._fields, verdicts, format, output)


def _write(columns: Sequence[str], rows: Iterable[Row], format: str, output: Path | None) -> None:
    with opened(output) as stream:
        write_rows(list(columns), rows, format, stream)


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
