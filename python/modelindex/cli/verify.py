import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import IO, Annotated

from typer import Option

import modelindex
from modelindex.cli.framework_options import FrameworkOptions
from modelindex.cli.options import Jobs, PolicyOptions, Warehouse
from modelindex.cli.output import Output, RowFormat
from modelindex.cli.progress import progress_bar
from modelindex.reports.rows import write_rows
from modelindex.text import more, plural, printable, shortened, styled

_COLUMNS = ["path", "result", "message", "framework", "framework_version", "earlier"]
_MOST_PATHS, _MOST_GROUPS = 5, 30


def verify(
    *,
    where: Annotated[str | None, Option(metavar="SQL", description="A condition on the table artifacts.")] = None,
    run: Annotated[bool, Option("--run", description="Also run each model, on its own inputs or on ones.")] = False,
    again: Annotated[bool, Option("--again", description="Also load what this release has verified before.")] = False,
    jobs: Jobs = None,
    framework: FrameworkOptions,
    policy: PolicyOptions,
    warehouse: Warehouse = None,
    output: Output[RowFormat],
) -> None:
    """The results go into the table verifications, where check finds the refusals. Exits 1 if there is one.
    torch.load gets the arguments that the policy or a runtime file names, and else none.

    \b
    Examples:
      modelindex verify --python ~/envs/torch-1.13
      modelindex verify --where "format = 'torch_lite'" --run
    """
    with output.open() as stream:
        with progress_bar("Loading") as progress:
            verdicts = modelindex.verify(
                warehouse,
                where=where,
                run=run,
                again=again,
                jobs=jobs,
                environment=framework.environment,
                trust=framework.trust,
                runtimes=policy.runtime,
                config=policy.config,
                progress=progress,
            )
        _write_verdicts(verdicts, output.format, stream)
    sys.exit(int(any(verdict.is_refusal for verdict in verdicts)))


def _write_verdicts(verdicts: Sequence["modelindex.Verdict"], format: str, stream: IO[str]) -> None:
    """A table groups the models by what went wrong, refusals first; the other formats have a row for each."""
    if format != "table":
        write_rows(_COLUMNS, ([getattr(each, name) for name in _COLUMNS] for each in verdicts), format, stream)
        return
    groups: dict[tuple[bool, str, str], list[str]] = defaultdict(list)
    for each in verdicts:
        if each.message:
            release = "" if each.result == "skipped" else f" ({each.framework} {each.framework_version})"
            groups[not each.is_refusal, each.result + release, each.message].append(each.path)
    for (is_mild, result, message), paths in sorted(groups.items())[:_MOST_GROUPS]:
        print(f"{styled(printable(result), 'yellow' if is_mild else 'red', stream)}: {printable(message)}", file=stream)
        stream.writelines(f"  {printable(path)}\n" for path in shortened(paths, _MOST_PATHS))
        print(file=stream)
    if len(groups) > _MOST_GROUPS:
        print(f"{more(len(groups) - _MOST_GROUPS)}: --format csv lists all messages\n", file=stream)
    counts = ", ".join(
        f"{count:,} {result}" for result, count in Counter(each.result for each in verdicts).most_common()
    )
    earlier = sum(each.earlier for each in verdicts)
    print(
        f"{plural(len(verdicts), 'model file')}: {counts}" + f" ({earlier:,} verified before)" * bool(earlier),
        file=stream,
    )
