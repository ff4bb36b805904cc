import sys
from typing import IO, Annotated

from typer import Argument

import modelindex
from modelindex.cli import FAILED
from modelindex.cli.inspect.artifact import write_artifact
from modelindex.cli.inspect.instructions import write_instructions
from modelindex.cli.options import Checksum, Everything
from modelindex.cli.output import Output, RowFormat, complain, is_unjudged
from modelindex.errors import ModelIndexError
from modelindex.formats.graph import Graph, collecting_graphs
from modelindex.reports.rows import to_json, write_rows
from modelindex.schema import DETAIL_TABLES, Artifact


def inspect(
    *,
    files: Annotated[tuple[str, ...], Argument(metavar="FILE", hidden=True)],
    everything: Everything = False,
    checksum: Checksum = False,
    output: Output[RowFormat],
) -> None:
    """FILE is a path, a URL, app.apk!/member, or the folder or prefix of a model.
    It needs no warehouse. JSON is one object, or an array for several files. Exits 1 if a model is not ok.

    \b
    Example:
      modelindex inspect model.ptl
    """
    models, edge_graphs = [], []
    for file in files:
        try:
            with collecting_graphs() as graphs:
                models.append(modelindex.inspect(file, checksum=checksum))
            edge_graphs.append([graph for graph in graphs if graph.kind == "edge" and models[-1].status == "ok"])
        except ModelIndexError as error:
            complain(error)
    if models:
        with output.open() as stream:
            _write(models, edge_graphs, output.format, stream, everything, several=len(files) > 1)
    failed = len(models) < len(files) or any(map(is_unjudged, models))
    sys.exit(FAILED if failed else int(any(model.status != "ok" for model in models)))


def _write(
    models: list[Artifact],
    edge_graphs: list[list[Graph]],
    format: str,
    stream: IO[str],
    everything: bool,
    several: bool,
) -> None:
    match format:
        case "table":
            for number, model in enumerate(models):
                stream.write("\n" if number else "")
                write_artifact(model, stream, everything)
                write_instructions(edge_graphs[number], stream, everything)
        case "json":
            print(to_json(models if several else models[0], indent=2), file=stream)
        case "jsonl":
            stream.writelines(f"{to_json(model)}\n" for model in models)
        case "csv":
            names = [name for name in Artifact.__struct_fields__ if name not in DETAIL_TABLES]
            write_rows(names, ([getattr(model, name) for name in names] for model in models), format, stream)
