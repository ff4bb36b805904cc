from typing import IO, Annotated

import typer

import modelindex
from modelindex.cli.options import FormatOption, OutputOption, RowFormat, chosen_format
from modelindex.cli.output import complain, opened
from modelindex.errors import ModelIndexError
from modelindex.paths import system_path
from modelindex.render.artifact import write_artifact
from modelindex.render.rows import to_json, write_rows
from modelindex.schema import DETAIL_TABLES, Artifact


def inspect(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Models; for Paddle also a prefix or folder.")],
    everything: Annotated[bool, typer.Option("--all", help="Cut no list short.")] = False,
    checksum: Annotated[
        bool, typer.Option("--checksum", help="Read every byte: the SHA-256, and every zip CRC.")
    ] = False,
    format: FormatOption = None,
    output: OutputOption = None,
) -> None:
    """It needs no warehouse. JSON is one object, or an array for several files. Exits 1 if a model is not ok.

    \b
    Example:
      modelindex inspect model.ptl
    """
    models = []
    for file in files:
        try:
            models.append(modelindex.inspect(file, checksum=checksum))
        except ModelIndexError as error:
            complain(error)
    if models:
        with opened(output) as stream:
            _write(models, chosen_format(format, output, RowFormat), stream, everything, several=len(files) > 1)
    raise typer.Exit(2 if len(models) < len(files) else int(any(model.status != "ok" for model in models)))


def _write(models: list[Artifact], format: RowFormat, stream: IO[str], everything: bool, several: bool) -> None:
    match format:
        case RowFormat.table:
            for number, model in enumerate(models):
                stream.write("\n" if number else "")
                write_artifact(model, stream, everything)
                if (model.format, model.status) == ("etrecord", "ok"):
                    from modelindex.render.instructions import write_instructions

                    write_instructions(modelindex.read_etrecord(system_path(model.path)), stream, everything)
        case RowFormat.json:
            print(to_json(models if several else models[0], indent=2), file=stream)
        case RowFormat.jsonl:
            stream.writelines(f"{to_json(model)}\n" for model in models)
        case RowFormat.csv:
            names = [name for name in Artifact.__struct_fields__ if name not in DETAIL_TABLES]
            write_rows(names, ([getattr(model, name) for name in names] for model in models), format, stream)
