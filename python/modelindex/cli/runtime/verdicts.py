"""Which releases load a model, for a terminal. Releases that refuse it for the same first cause share a line."""

import textwrap
from collections.abc import Iterable
from itertools import groupby
from typing import IO, TYPE_CHECKING

from modelindex.checks.runtimes.releases import name_series, runtimes_of
from modelindex.text import more, printable, styled, width_of

if TYPE_CHECKING:
    from modelindex.checks.runtimes.which import Verdict

_RELEASES = 24
_INDENT = len("  refuses  ") + _RELEASES + 1


def write_verdicts(verdicts: Iterable["Verdict"], stream: IO[str], everything: bool = False) -> None:
    """With `everything`, releases share a line only if all their reasons are the same, and each is listed."""
    width, is_cut = width_of(stream), False
    for path, of_model in groupby(verdicts, key=lambda verdict: verdict.path):
        print(styled(printable(path), "bold", stream), file=stream)
        alike: dict[object, list[Verdict]] = {}
        for it in of_model:
            key = _reasons(it) if everything or it.loads else it.causes[:1]
            alike.setdefault((it.loader, it.loads, *key, *it.conditions), []).append(it)
        for group in alike.values():
            newest = group[-1]
            reasons = _reasons(newest)
            if newest.loader is None:
                print(f"  {printable(reasons[0])}", file=stream)
                continue
            if not everything and any(_reasons(it) != reasons[:1] for it in group if reasons):
                others = f" ({more(len(reasons) - 1)})" * (len(reasons) > 1)
                reasons, is_cut = [newest.reasons[0] + others], True
            if newest.loads:
                reasons.insert(0, ", ".join([f"with {newest.call}", *newest.conditions]))
            named = {it.runtime for it in group}
            series = name_series(newest.loader, [it.name in named for it in runtimes_of(newest.loader).values()])
            releases = f"{newest.loader} {series}"
            word = styled("loads  ", "green", stream) if newest.loads else styled("refuses", "red", stream)
            if set(newest.causes) == {"wrong-values"}:
                word = styled("wrong  ", "red", stream)
            lines = [line for reason in map(printable, reasons) for line in _wrapped(reason, width)]
            text = f"\n{'':{_INDENT}}".join([""] * (len(releases) > _RELEASES) + lines)
            print(f"  {word}  {releases:<{_RELEASES}}{' ' * (len(releases) <= _RELEASES)}{text}", file=stream)
    if is_cut:
        print("--all lists every reason of every release.", file=stream)


def _wrapped(reason: str, width: int | None) -> list[str]:
    return textwrap.wrap(reason, max(width - _INDENT, _RELEASES), subsequent_indent="  ") if width else [reason]


def _reasons(verdict: "Verdict") -> list[str]:
    return [reason.replace(f"; {verdict.runtime} ", "; the release ") for reason in verdict.reasons]
