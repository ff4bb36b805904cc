"""What `fix` did."""

from __future__ import annotations

from typing import IO, TYPE_CHECKING

from modelindex.text import plural, printable, styled

if TYPE_CHECKING:
    from modelindex.frameworks.fix.fix import Fix


def write_fix(fix: Fix, stream: IO[str]) -> None:
    error = max((each.max_error for each in fix.comparisons), default=0)
    agreement = f"{plural(len(fix.comparisons), 'value')} with the original's: "
    agreement += f"the largest error is {error:.3g}" if error else "no difference"
    lines = [
        *(("did", "dim", step) for step in fix.steps),
        ("compared", "dim", agreement if fix.comparisons else "nothing"),
        *(("wrote", "bold", file) for file in fix.files),
        *(("gone", "green", f"{each.rule}: {each.message}") for each in fix.gone),
        *(("remains", "yellow", f"{each.rule} ({each.severity}): {each.message}") for each in fix.remaining),
        *([] if fix.remaining else [("check", "green", "finds nothing in the new model")]),
    ]
    for label, style, text in lines:
        print(f"{styled(label.ljust(9), style, stream)} {printable(text)}", file=stream)
