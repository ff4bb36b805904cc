"""Wording that messages share."""

from collections.abc import Iterable


def some(names: Iterable[str], most: int | None = 3) -> str:
    """The first few distinct names, and how many follow. None lists them all."""
    distinct = list(dict.fromkeys(names))
    shown = distinct[:most]
    return ", ".join(shown) + (f" (and {len(distinct) - len(shown):,} more)" if len(shown) < len(distinct) else "")
