"""A progress bar, on a terminal only."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

_SECONDS_BEFORE_SHOWN = 0.5


@contextmanager
def progress_bar(label: str, in_bytes: bool = False) -> Iterator[Callable[[int, int], None]]:
    """Gives `update(done, total)`. Quick work shows no bar, and does not wait for rich to load."""
    started = time.monotonic()
    show: Callable[[int, int], None] | None = None

    def update(done: int, total: int) -> None:
        nonlocal show
        if show is None and sys.stderr.isatty() and time.monotonic() - started > _SECONDS_BEFORE_SHOWN:
            show = _start(label, in_bytes, stack)
        if show:
            show(done, total)

    with ExitStack() as stack:
        yield update


def _start(label: str, in_bytes: bool, stack: ExitStack) -> Callable[[int, int], None]:
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    amount = DownloadColumn(binary_units=True) if in_bytes else MofNCompleteColumn()
    columns = label, BarColumn(), amount, TimeRemainingColumn()
    bar = stack.enter_context(Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4))
    task = bar.add_task(label)
    return lambda done, total: bar.update(task, completed=done, total=total)
