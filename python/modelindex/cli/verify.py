import sys
from pathlib import Path

import click

from modelindex.cli import framework_options as shared
from modelindex.cli.options import ROW_FORMATS, format_option, output_option, warehouse_option
from modelindex.cli.output import opened
from modelindex.cli.progress import progress_bar
from modelindex.frameworks import verify as verifying
from modelindex.frameworks.process.launcher import Environment
from modelindex.render.verify import write_verifications


@click.command
@click.option("--where", metavar="SQL", help="A condition on the table artifacts.")
@click.option("--run", is_flag=True, help="Also run each model, on its own inputs or on ones.")
@click.option("--again", is_flag=True, help="Also load what this release has verified before.")
@click.option("--jobs", "-j", type=int, metavar="N", help="Models loaded at once.  [default: one per core]")
@shared.python_option
@shared.import_option
@shared.trust_option
@shared.timeout_option
@shared.memory_option
@warehouse_option
@format_option(*ROW_FORMATS)
@output_option
def verify(
    where: str | None,
    run: bool,
    again: bool,
    jobs: int | None,
    python: str | None,
    imports: tuple[str, ...],
    trust: bool,
    timeout: float,
    memory: float | None,
    warehouse: str | None,
    format: str,
    output: Path | None,
) -> None:
    """The results go into the table verifications, where check finds the refusals. Exits 1 if there is one.

    \b
    Examples:
      modelindex verify --python ~/envs/torch-1.13
      modelindex verify --where "format = 'torch_lite'" --run
    """
    environment = Environment(python, timeout, memory, imports)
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
        write_verifications(verdicts, format, stream)
    sys.exit(int(any(verdict.is_refusal for verdict in verdicts)))
