"""Text for people. Whatever comes from a file goes through `printable`."""

import os
import shutil
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import IO

_STYLES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33}
_NARROWEST_FOLDED = 12
_WIDEST_ALIGNED = 200
_GAP = "  "


def printable(text: str) -> str:
    """Control characters, such as a terminal's escapes and those that reverse text, are spelled out."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def styled(text: str, style: str, stream: IO[str]) -> str:
    if not stream.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return text
    return f"\033[{_STYLES[style]}m{text}\033[0m"


def width_of(stream: IO[str]) -> int | None:
    """None for a file or a pipe, where a row stays on one line for `grep`."""
    return shutil.get_terminal_size().columns if stream.isatty() else None


def size(count: int) -> str:
    if abs(count) < 1024:
        return f"{count} bytes" if count != 1 else "1 byte"
    power = min((count.bit_length() - 1) // 10, 5)
    return f"{count / 1024**power:.1f} {' KMGTP'[power]}iB"


def plural(count: int, noun: str, nouns: str = "") -> str:
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def more(count: int) -> str:
    """How every list that is cut short ends. SQL has the macro `policy.more`."""
    return f"and {count:,} more"


def shortened(items: Sequence[str], most: int | None, hint: str = "") -> list[str]:
    """The first few, and then how many follow. None keeps them all."""
    shown = list(items[:most])
    return shown if len(shown) == len(items) else [*shown, more(len(items) - len(shown)) + hint]


def some(names: Iterable[str], most: int | None = 3) -> str:
    """The first few distinct names, and how many follow. None lists them all."""
    distinct = list(dict.fromkeys(names))
    shown = distinct[:most]
    return ", ".join(shown) + (f" ({more(len(distinct) - len(shown))})" if len(shown) < len(distinct) else "")


def columns(rows: Sequence[Sequence[str]], right: Sequence[bool] = (), width: int | None = None) -> Iterator[str]:
    """Aligned lines. To fit a width, the widest columns are folded: nothing is cut off."""
    by_column = list(zip(*rows, strict=True))
    widths, right = list(map(_widest, by_column)), right or [False] * len(by_column)
    if not width:  # one huge cell, such as a long list, must not have every other line padded to match
        padded = map(_pad_all, by_column, [min(room, _WIDEST_ALIGNED) for room in widths], right)
        yield from (_GAP.join(row).rstrip() for row in zip(*padded, strict=True))
        return
    while sum(widths) + len(_GAP) * (len(widths) - 1) > width and max(widths) > _NARROWEST_FOLDED:
        widths[widths.index(max(widths))] = min(max(widths) - 1, width)
    for row in rows:
        folded = [_fold(cell, room) for cell, room in zip(row, widths, strict=True)]
        for line in range(max(map(len, folded))):
            pieces = (cell[line] if line < len(cell) else "" for cell in folded)
            yield _GAP.join(map(_pad, pieces, widths, right)).rstrip()


def fits(rows: Sequence[Sequence[str]], width: int) -> bool:
    """Whether `columns` can fold these rows into the width."""
    narrowest = [min(_widest(column), _NARROWEST_FOLDED) for column in zip(*rows, strict=True)]
    return sum(narrowest) + len(_GAP) * (len(narrowest) - 1) <= width


def _cells(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _widest(texts: Sequence[str]) -> int:
    return max(map(len if all(map(str.isascii, texts)) else _cells, texts))


def _pad_all(texts: Sequence[str], room: int, right: bool) -> Iterator[str]:
    if all(map(str.isascii, texts)):
        return map(str.rjust if right else str.ljust, texts, repeat(room))
    return map(_pad, texts, repeat(room), repeat(right))


def _pad(text: str, room: int, right: bool) -> str:
    padding = " " * (room - _cells(text))
    return padding + text if right else text + padding


def _fold(text: str, room: int) -> list[str]:
    """After a space, or else a slash or a dot, where there is one in the second half of the line."""
    lines = []
    while _cells(text[: 2 * room + 1]) > room:
        end = next(end for end in range(room, 0, -1) if _cells(text[:end]) <= room or end == 1)
        end = next((at + 1 for mark in " /." if (at := text.rfind(mark, end // 2, end)) >= 0), end)
        lines.append(text[:end].rstrip())
        text = text[end:]
    return [*lines, text]
