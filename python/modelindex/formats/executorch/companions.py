"""ExecuTorch's files do not name each other, so partners are looked for nearby, and within a bound."""

from bisect import bisect
from os.path import commonprefix

_REACH = 16


def stem(name: str) -> str:
    return name.rpartition(".")[0] or name


def likeness(name: str, other: str) -> int:
    return len(commonprefix([name, other]))  # noqa: RUF071 (these are names, not paths)


def nearest(names: list[str], name: str) -> list[str]:
    """Those of the sorted names that lie around a name, the most alike first."""
    start = max(0, min(bisect(names, name) - _REACH, len(names) - 2 * _REACH))
    return sorted(names[start : start + 2 * _REACH], key=lambda other: -likeness(name, other))
