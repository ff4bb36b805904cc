from collections.abc import Iterable, Sequence
from typing import Annotated

import msgspec
from typer import Argument, Option

from modelindex.checks.runtimes import Runtime, known_runtimes, resolve_runtime
from modelindex.checks.runtimes.facts import FRAMEWORKS, Loader
from modelindex.cli.options import Everything, Imports, Warehouse
from modelindex.cli.output import Destination, Output, RowFormat, note
from modelindex.cli.runtime.verdicts import write_verdicts
from modelindex.outputs import Kept
from modelindex.reports.rows import Row, write_rows


def runtime() -> None:
    """A runtime is what `check --runtime` holds models against.

    \b
      torch-lite==1.13            a release that `runtime list` names
      torch==2.10+cpu             torch on a host without a GPU
      torch-lite==1.13:ops.yaml   that release, built with only those operators
      ops.yaml                    a selective build's operator list alone
      server.json                 what `runtime dump` wrote
      app.yaml                    a release and what your app links on top of it:
                                    extends: executorch==1.4
                                    backends: [CoreMLBackend]
                                    operators: [my::op.out]
                                  or how it calls torch.load, with the keys
                                  weights-only, safe-globals and map-location

    \b
    Example:
      modelindex runtime which model.ptl
    """


def list_runtimes(output: Output[RowFormat]) -> None:
    """List the releases that modelindex has facts on.

    \b
    Example:
      modelindex runtime list --format json
    """
    columns = ["runtime", "release", "archive", "bytecode", "export_schema", "ir", "opset", "operators"]
    _write(columns, map(_summary, known_runtimes()), output)


def show(
    *,
    spec: Annotated[str, Argument(metavar="RUNTIME", hidden=True)],
    operators: Annotated[bool, Option("--operators", description="List its operators and their arguments.")] = False,
    output: Output[RowFormat],
) -> None:
    """Show what is known of one runtime.

    \b
    Example:
      modelindex runtime show torch-lite==1.13 --operators
    """
    loaders = resolve_runtime(spec).loaders
    describe, columns = (_operators, ["operator", "arguments"]) if operators else (_facts, ["fact", "value"])
    _write(["loader", *columns], ((it.name, *row) for it in loaders for row in describe(it)), output)


class _DumpFile(Destination):
    own_kind = Kept.RUNTIME_DUMP


def dump(
    *,
    python: Annotated[str, Option(metavar="PATH", description="A Python, 3.7 or later, that has the framework.")],
    loader: Annotated[
        tuple[str, ...],
        Option(
            metavar="NAME",
            description=f"{', '.join(FRAMEWORKS)}. May be repeated.  [default: all that are installed]",
        ),
    ] = (),
    imports: Imports = (),
    resolve: Annotated[
        bool, Option("--resolve", description="Also import the names that the warehouse's pickles import.")
    ] = False,
    warehouse: Warehouse = None,
    output: _DumpFile,
) -> None:
    """Describe an installed framework, as a file for --runtime.

    \b
    Examples:
      modelindex runtime dump --python /srv/venv/bin/python -o server.json
      modelindex runtime dump --python .venv --import torchvision -o app.json
    """
    from modelindex.frameworks.dump import dump_runtime, imported_names

    described, failures = dump_runtime(python, loader, imports, imported_names(warehouse) if resolve else [])
    for failure in failures:
        note(f"{failure}. The dump will not judge its models.")
    with output.open() as stream:
        print(msgspec.json.format(msgspec.json.encode(described), indent=1).decode(), file=stream)


def which(
    *,
    paths: Annotated[tuple[str, ...], Argument(metavar="PATH", hidden=True)],
    everything: Everything = False,
    output: Output[RowFormat],
) -> None:
    """Show which known releases load a model, and why the others do not.

    \b
    Example:
      modelindex runtime which model.ptl
    """
    from modelindex.checks.runtimes.which import Verdict, which_releases
    from modelindex.crawler.ad_hoc import connect_paths

    with connect_paths(paths) as connection:
        verdicts = which_releases(connection)
    if output.format == "table":
        with output.open() as stream:
            write_verdicts(verdicts, stream, everything)
    else:
        _write(Verdict._fields, verdicts, output)


SUBCOMMANDS = {"list": list_runtimes, "show": show, "dump": dump, "which": which}


def _write(columns: Sequence[str], rows: Iterable[Row], output: Output[RowFormat]) -> None:
    with output.open() as stream:
        write_rows(list(columns), rows, output.format, stream)


def _summary(release: Runtime) -> Row:
    (loader,) = release.loaders
    versions = _versions(loader)
    ranges = (versions.get(name) for name in ("archive", "bytecode", "export_schema", "ir", "ai.onnx"))
    return (release.name, loader.facts.release, *ranges, len(loader.facts.operators or ()) or None)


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
        "safe globals": ", ".join(facts.safe_globals or ()) if loader.name == "torch" else None,
        "devices": ", ".join(facts.devices or ()),
        "lacks": ", ".join(name for name, present in sorted(facts.features.items()) if not present),
    }
    return [(name, value) for name, value in rows.items() if value]


def _operators(loader: Loader) -> list[Row]:
    known, selection = loader.facts.operators or {}, loader.selection
    names = selection.operators | selection.families if selection else known
    return [(name, known.get(name)) for name in sorted(names)]
