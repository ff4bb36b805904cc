"""What a crawl of S3 costs: `python bench/object_store.py WEED`, with the path of seaweedfs's program."""

import argparse
import asyncio
import multiprocessing
import os
import socket
import sys
import time
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import modelindex

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from fleets import FIXTURES, write_checkpoint
from servers import HOST, client_environment, seaweedfs

LATENCY = 0.020


def copies(folder, count):
    """Whole copies of a folder of fixtures, and then part of one."""
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path.name != "answers.json")
    chosen = enumerate(islice(cycle(files), count))
    return {f"{folder.name}/{number // len(files)}/{path.relative_to(folder)}": path for number, path in chosen}


class Relay(asyncio.Protocol):
    """One end of a proxy's connection. A GET comes in one piece, so each piece from the client is a request."""

    def __init__(self, port, counts, client=None):
        self.port, self.counts, self.client = port, counts, client

    def connection_made(self, transport):
        if not self.client:
            self.loop = asyncio.get_running_loop()
            connect = self.loop.create_connection(lambda: Relay(0, self.counts, transport), HOST, self.port)
            self.server = self.loop.create_task(connect)

    def data_received(self, data):
        if self.client:
            self.counts[1] += len(data)
            self.client.write(data)
        else:
            self.counts[0] += 1
            self.loop.call_later(LATENCY, self.use_server, lambda server: server.write(data))

    def connection_lost(self, error):
        self.client.close() if self.client else self.use_server(lambda server: server.close())

    def use_server(self, use):
        if self.server.done():
            use(self.server.result()[0])
        else:
            self.server.add_done_callback(lambda _: self.use_server(use))


@contextmanager
def delayed(port):
    """A URL, and its counts of requests and bytes. The tests' proxy would share the crawl's interpreter lock."""

    async def serve():
        server = await asyncio.get_running_loop().create_server(lambda: Relay(port, counts), sock=listener, backlog=512)
        await server.serve_forever()

    counts = multiprocessing.RawArray("q", 2)
    with socket.create_server((HOST, 0)) as listener:
        process = multiprocessing.get_context("fork").Process(target=lambda: asyncio.run(serve()))
        process.start()
        try:
            yield f"http://{HOST}:{listener.getsockname()[1]}", counts
        finally:
            process.kill()


def measure(title, url, warehouse, counts):
    counts[:] = 0, 0
    started = time.perf_counter()
    done = modelindex.crawl(url, warehouse)
    seconds = time.perf_counter() - started
    assert done.models and not done.unreadable
    print(
        f"| {title} | {done.models:,} | {counts[0]:,} | {counts[1] / 1e6:.2f} MB | {seconds:.2f} s"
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
        s3.upload("models", copies(FIXTURES / "paddle", options.objects))
        with (
            delayed(s3.port) as (url, counts),
            mock.patch.dict(os.environ, client_environment(url), clear=True),
        ):
            print("| Crawl | Models | Requests | Transferred | Time | Models a second |\n|---|--:|--:|--:|--:|--:|")
            measure("One 1 GB checkpoint", "s3://models/large", folder / "warehouse", counts)
            measure("PyTorch files", "s3://models/torch", folder / "warehouse", counts)
            measure("The same, unchanged", "s3://models/torch", folder / "warehouse", counts)
            measure("Paddle models of several files", "s3://models/paddle", folder / "warehouse", counts)


if __name__ == "__main__":
    main()
