"""What a crawl of S3 costs: `python bench/object_store.py WEED`, with the path of seaweedfs's program."""

import argparse
import os
import sys
import time
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import modelindex

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from fleets import FIXTURES, write_checkpoint
from servers import Proxy, client_environment, seaweedfs

LATENCY = 0.020


def copies(folder, count):
    """Whole copies of a folder of fixtures, and then part of one."""
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path.name != "answers.json")
    chosen = enumerate(islice(cycle(files), count))
    return {f"{folder.name}/{number // len(files)}/{path.relative_to(folder)}": path for number, path in chosen}


def measure(title, url, warehouse, proxy):
    proxy.reset()
    started = time.perf_counter()
    done = modelindex.crawl(url, warehouse)
    seconds = time.perf_counter() - started
    assert not done.unreadable
    print(
        f"| {title} | {done.models:,} | {len(proxy.requests):,} | {proxy.bytes / 1e6:.2f} MB | {seconds:.2f} s"
        f" | {done.models / seconds:,.0f} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weed", type=os.path.abspath)
    parser.add_argument("--objects", type=int, default=10_000)
    options = parser.parse_args()
    with TemporaryDirectory() as name, seaweedfs(options.weed, folder := Path(name)) as s3:
        weights = os.urandom(3_600_000)
        large = write_checkpoint(folder / "large.pt", {f"layers.{number}.weight": weights for number in range(300)})
        s3.upload("models", {"large/model.pt": large} | copies(FIXTURES / "torch", options.objects))
        s3.upload("models", copies(FIXTURES / "paddle", options.objects // 5))
        with (
            closing(Proxy(s3.port, LATENCY)) as proxy,
            mock.patch.dict(os.environ, client_environment(proxy.url), clear=True),
        ):
            print("| Crawl | Models | Requests | Transferred | Time | Models a second |\n|---|--:|--:|--:|--:|--:|")
            measure("One 1 GB checkpoint", "s3://models/large", folder / "warehouse", proxy)
            measure("PyTorch files", "s3://models/torch", folder / "warehouse", proxy)
            measure("The same, unchanged", "s3://models/torch", folder / "warehouse", proxy)
            measure("Paddle models of several files", "s3://models/paddle", folder / "warehouse", proxy)


if __name__ == "__main__":
    main()
