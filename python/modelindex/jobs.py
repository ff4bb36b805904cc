"""How much runs at once."""

from modelindex import _native
from modelindex.errors import UsageError


def count_jobs(asked: int | None = None) -> int:
    """By default, the cores that CPU affinity and the cgroup's quota leave to this process."""
    if asked is not None and asked < 1:
        raise UsageError("--jobs must be 1 or more")
    return asked or _native.cpu_count()
