from typing import Annotated

import typer

from modelindex.cli import framework_options as shared
from modelindex.cli.options import FormatOption, OutputOption, RowFormat, WarehouseOption, chosen_format
from modelindex.cli.output import opened
from modelindex.cli.progress import progress_bar
from modelindex.frameworks import verifying
from modelindex.frameworks.launcher import DEFAULT_TIMEOUT, Environment
from modelindex.render.verify import write_verdicts


def verify(
    where: Annotated[str | None, typer.Option(metavar="SQL", help="A condition on the table artifacts.")] = None,
    run: Annotated[bool, typer.Option("--run", help="Also run each model, on its own inputs or on ones.")] = False,
    again: Annotated[bool, typer.Option("--again", help="Also load what this release has verified before.")] = False,
    jobs: Annotated[
        int | None, typer.Option("--jobs", "-j", metavar="N", help="Models loaded at once.  [default: one per core]")
    ] = None,
    python: shared.PythonOption = None,
    imports: shared.ImportOption = None,
    trust: shared.TrustOption = False,
    timeout: shared.TimeoutOption = DEFAULT_TIMEOUT,
    memory: shared.MemoryOption = None,
    warehouse: WarehouseOption = None,
    format: FormatOption = None,
    output: OutputOption = None,
) -> None:
    """The results go into the table verifications, where check finds the refusals. Exits 1 if there is one.

    \b
    Example:
      modelindex verify --where "format = 'torch_lite'" --run --python ~/envs/torch-1.13
    """
    environment = Environment(python, timeout, memory, imports or ())
    with opened(output) as stream:
        with progress_bar("Loading") as progress:
            verdicts = verifying.verify(
                warehouse,
                where=where,
                run=run,
                again=again,
                jobs=jobs,
                environment=environment,
                trust=trust,
                progress=progress,
            )
        write_verdicts(verdicts, chosen_format(format, output, RowFormat), stream)
    raise typer.Exit(int(any(verdict.is_refusal for verdict in verdicts)))
