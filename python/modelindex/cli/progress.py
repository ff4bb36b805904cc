"""A progress bar, on a terminal only."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

_SECONDS_BEFORE_SHOWN = 0.5


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Gives `update(done, total)`. Quick work shows no bar, and does not wait for rich to load."""
    started = time.monotonic()
    show: Callable[[int, int], None] | None = None

    def update(done: int, total: int) -> None:
        nonlocal show
        if show is None and sys.stderr.isatty() and time.monotonic() - started > _SECONDS_BEFORE_SHOWN:
            show = _start(label, stack)
        if show:
            show(done, total)

    with ExitStack() as stack:
        yield update


def _start(label: str, stack: ExitStack) -> Callable[[int, int], None]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = label, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    bar = stack.enter_context(Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4))
    task = bar.add_task(label)
    return lambda done, total: bar.update(task, completed=done, total=total)
