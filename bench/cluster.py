"""How a crawl scales from one Dask worker to two, each with one thread: `python bench/cluster.py`."""

import argparse
import os
import shutil
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import modelindex

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from fleets import copy_fleet
from servers import dask_cluster


def measure(title, fleet, **options):
    """The best of three, and what that run cost the driver."""
    runs = []
    for _ in range(3):
        with TemporaryDirectory() as warehouse:
            started, spent = time.perf_counter(), time.process_time()
            done = modelindex.crawl(fleet, warehouse, **options)
            runs.append((time.perf_counter() - started, time.process_time() - spent))
    seconds, driver = min(runs)
    print(
        f"| {title} | {done.models:,} | {seconds:.2f} s | {done.models / seconds:,.0f} | {driver:.2f} s |", flush=True
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copies", type=int, default=200, help="of all the fixtures")
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        folder = Path(name)
        original = copy_fleet(folder / "original")
        for number in range(options.copies):
            shutil.copytree(original, folder / "fleet" / str(number), copy_function=os.link)
        print("| Readers | Models | Time | Models a second | Driver's CPU |\n|---|--:|--:|--:|--:|")
        measure("`--jobs 1`, no cluster", folder / "fleet", jobs=1)
        for workers in (1, 2):
            with dask_cluster(folder, workers) as cluster:
                measure(f"{workers} worker{'s' * (workers > 1)}", folder / "fleet", scheduler=cluster.address)


if __name__ == "__main__":
    main()
