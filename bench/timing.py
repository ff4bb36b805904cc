"""Timing whole processes, and printing the results as Markdown tables."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import NamedTuple

MODELINDEX = str(Path(sys.executable).with_name("modelindex"))


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    """With those of its children."""
    peak_mib: float
    """Of the largest process."""

    def cells(self) -> list[str]:
        return [f"{self.seconds:.3f}", f"{self.cpu_seconds:.2f}", f"{self.peak_mib:.0f}"]


COST_HEADINGS = ["Wall s", "CPU s", "Peak MiB"]


def once(command: Iterable[object]) -> Cost:
    """Exit code 1 is a result, as when `check` has findings."""
    # GNU time measures the memory: a child of this process would inherit its peak.
    arguments, started = ["/usr/bin/time", "--format=%U %S %M", *map(str, command)], time.perf_counter()
    done = subprocess.run(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    seconds = time.perf_counter() - started
    if done.returncode not in (0, 1) or "Traceback" in done.stderr:
        sys.exit(f"{' '.join(arguments)} failed:\n{done.stderr}")
    user, system, kibibytes = map(float, done.stderr.split()[-3:])
    return Cost(seconds, user + system, kibibytes / 1024)


def race(
    commands: dict[str, list[object]],
    rounds: int = 3,
    before: Callable[[], object] = int,
    around: Callable[[], AbstractContextManager[object]] = nullcontext,
) -> dict[str, Cost]:
    """Medians. The commands take turns, so that a slow moment of the machine hits them all.

    `before` starts each round, and each command runs inside `around`.
    """
    costs: dict[str, list[Cost]] = {name: [] for name in commands}
    for _ in range(rounds):
        before()
        for name, command in commands.items():
            with around():
                costs[name].append(once(command))
    return {name: Cost(*map(statistics.median, zip(*runs, strict=True))) for name, runs in costs.items()}


def table(headings: list[str], rows: Iterable[list[str]]) -> None:
    print(f"\n| {' | '.join(headings)} |\n|---|{'--:|' * (len(headings) - 1)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def cost_table(heading: str, costs: dict[str, Cost]) -> None:
    table([heading, *COST_HEADINGS], ([name, *cost.cells()] for name, cost in costs.items()))
