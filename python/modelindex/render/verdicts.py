"""Which releases load a model, for a terminal. Neighbouring releases with the same verdict share a line."""

from collections.abc import Iterable
from itertools import groupby
from typing import IO, TYPE_CHECKING

from modelindex.render.text import printable, styled

if TYPE_CHECKING:
    from modelindex.checks.runtimes.which import Verdict

_MOST_REASONS = 4


def write_verdicts(verdicts: Iterable["Verdict"], stream: IO[str]) -> None:
    for path, of_model in groupby(verdicts, key=lambda verdict: verdict.path):
        print(styled(printable(path), "bold", stream), file=stream)
        for (loader, loads, reasons), run in groupby(of_model, key=_without_release):
            series = [str(verdict.runtime).partition("==")[2] for verdict in run]
            if loader is None:
                print(f"  {printable(reasons[0])}", file=stream)
                continue
            releases = f"{loader} {series[0]}" + (f" to {series[-1]}" if series[1:] else "")
            word = styled("loads  ", "green", stream) if loads else styled("refuses", "red", stream)
            shown = [
                *reasons[:_MOST_REASONS],
                *([f"and {more} more"] if (more := len(reasons[_MOST_REASONS:])) else []),
            ]
            text = f"\n{'':38}".join(map(printable, shown))
            print(f"  {word}  {releases:<26} {text}".rstrip(), file=stream)


def _without_release(verdict: "Verdict") -> tuple[str | None, bool | None, list[str]]:
    reasons = [reason.replace(f"; {verdict.runtime} ", "; the release ") for reason in verdict.reasons]
    return verdict.loader, verdict.loads, reasons
