"""Which releases load a model, for a terminal. Consecutive releases with the same verdict share a line."""

import textwrap
from collections.abc import Iterable
from itertools import groupby
from typing import IO, TYPE_CHECKING

from modelindex.text import printable, shortened, styled, width_of

if TYPE_CHECKING:
    from modelindex.checks.runtimes.which import Verdict

_MOST_REASONS = 4
_RELEASES = 24
_INDENT = len("  refuses  ") + _RELEASES + 1


def write_verdicts(verdicts: Iterable["Verdict"], stream: IO[str]) -> None:
    width = width_of(stream)
    for path, of_model in groupby(verdicts, key=lambda verdict: verdict.path):
        print(styled(printable(path), "bold", stream), file=stream)
        for (loader, loads, reasons), run in groupby(of_model, key=_without_release):
            series = [str(verdict.runtime).partition("==")[2] for verdict in run]
            if loader is None:
                print(f"  {printable(reasons[0])}", file=stream)
                continue
            releases = f"{loader} {series[0]}" + (f" to {series[-1]}" if series[1:] else "")
            word = styled("loads  ", "green", stream) if loads else styled("refuses", "red", stream)
            shown = shortened(reasons, _MOST_REASONS)
            lines = (line for reason in map(printable, shown) for line in _wrapped(reason, width))
            text = f"\n{'':{_INDENT}}".join(lines)
            print(f"  {word}  {releases:<{_RELEASES}} {text}".rstrip(), file=stream)


def _wrapped(reason: str, width: int | None) -> list[str]:
    return textwrap.wrap(reason, max(width - _INDENT, _RELEASES), subsequent_indent="  ") if width else [reason]


def _without_release(verdict: "Verdict") -> tuple[str | None, bool | None, list[str]]:
    reasons = [reason.replace(f"; {verdict.runtime} ", "; the release ") for reason in verdict.reasons]
    return verdict.loader, verdict.loads, reasons
