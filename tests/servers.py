"""Servers for tests and benchmarks, all on 127.0.0.1: seaweedfs, a proxy that counts, imitations and a Dask cluster."""

import asyncio
import json
import os
import re
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HOST = "127.0.0.1"
KEY, SECRET, REGION = "test-key", "test/secret+key", "us-east-1"
STALL = object()


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


def wait_until(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)


@contextmanager
def running(command, log, **options):
    with log.open("ab") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def client_environment(endpoint):
    """Everything that a client needs, and none of the machine's own settings, so that it looks nowhere else.

    The endpoint is the proxy too, so even a request for another host stays on this machine.
    """
    clouds = ("AWS_", "AZURE_", "GOOGLE_", "STORAGE_EMULATOR_", "REQUESTS_CA_BUNDLE")
    others = {name: value for name, value in os.environ.items() if not name.startswith(clouds)}
    return others | {
        **dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy"], endpoint),
        **dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "CLOUDSDK_CONFIG"], os.devnull),
        "NO_GCE_CHECK": "true",
        "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": REGION,
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": HOST,
        "no_proxy": HOST,
    }


@dataclass
class S3:
    port: int

    def bucket(self, name):
        """seaweedfs makes a bucket when the first object is put there."""
        from obstore.store import S3Store

        return S3Store(
            name,
            endpoint=f"http://{HOST}:{self.port}",
            access_key_id=KEY,
            secret_access_key=SECRET,
            region=REGION,
            client_options={"allow_http": True, "timeout": "5m"},
        )

    def upload(self, name, files):
        """`files` maps keys to bytes or paths."""
        bucket = self.bucket(name)
        with ThreadPoolExecutor(8) as threads:
            list(threads.map(bucket.put, files, files.values()))

    def is_ready(self):
        with suppress(Exception):
            self.bucket("ready").put("ready", b"ready")
            return True


@contextmanager
def seaweedfs(weed, folder):
    """Anyone may read the bucket `public`."""
    identities = [
        {"name": "tests", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]},
        {"name": "anonymous", "actions": ["Read:public", "List:public"]},
    ]
    (folder / "keys.json").write_text(json.dumps({"identities": identities}))
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    options = {
        "dir": folder,
        "ip": HOST,
        "ip.bind": HOST,
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 64,
        "volume.max": 1000,
        "s3": "true",
        "s3.config": folder / "keys.json",
        "s3.port.iceberg": 0,
        **ports,
    }
    with running(
        [weed, "server", *(f"-{name}={value}" for name, value in options.items())], folder / "log", cwd=folder
    ):
        server = S3(ports["s3.port"])
        wait_until(server.is_ready, "seaweedfs")
        yield server


class Proxy:
    """Passes HTTP requests on, counts them, and adds latency.

    `answer(line)` may give a status and a body in place of the server's, or STALL.
    """

    def __init__(self, port, latency=0.0):
        self.latency, self.answer = latency, lambda line: None
        self.requests, self.bytes, self.most_in_flight = [], 0, 0
        self._port, self._in_flight, self._loop = port, 0, asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(asyncio.start_server(self._serve, HOST, 0, backlog=512))
        self.url = f"http://{HOST}:{self._server.sockets[0].getsockname()[1]}"
        self._stopped = asyncio.Event()
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=[self._run()])
        self._thread.start()

    def reset(self):
        self.requests, self.bytes, self.most_in_flight = [], 0, 0

    def close(self):
        self._loop.call_soon_threadsafe(self._stopped.set)
        self._thread.join()
        self._loop.close()

    async def _run(self):
        await self._stopped.wait()
        self._server.close()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _serve(self, requests, client):
        answers, server = await asyncio.open_connection(HOST, self._port)
        relay = asyncio.create_task(self._relay(answers, client))
        with suppress(asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError):
            while head := await requests.readuntil(b"\r\n\r\n"):
                line = head.partition(b" HTTP/")[0].decode()
                length = re.search(rb"(?im)^content-length: *(\d+)", head)
                content = await requests.readexactly(int(length[1]) if length else 0)
                self.requests.append(line)
                self._in_flight += 1
                self.most_in_flight = max(self.most_in_flight, self._in_flight)
                await asyncio.sleep(self.latency)
                self._in_flight -= 1
                if (answer := self.answer(line)) is STALL:
                    continue
                if answer:
                    status, body = answer
                    client.write(f"HTTP/1.1 {status} No\r\nContent-Length: {len(body)}\r\n\r\n".encode())
                    client.write(b"" if line.startswith("HEAD") else body.encode())
                else:
                    server.write(head + content)
        relay.cancel()
        server.close()
        client.close()

    async def _relay(self, answers, client):
        with suppress(ConnectionError):
            while data := await answers.read(1 << 20):
                self.bytes += len(data)
                client.write(data)
                await client.drain()


@contextmanager
def imitation(answer, tls=None):
    """Serves `answer(request)`, which gives a status, a body and headers. Yields its URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            status, body, headers = answer(self)
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        do_HEAD = do_POST = do_PUT = do_DELETE = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield f"http{'s' if tls else ''}://{HOST}:{server.server_port}"
        finally:
            server.shutdown()


@dataclass
class DaskCluster:
    address: str
    scheduler: subprocess.Popen
    workers: list[subprocess.Popen]


@contextmanager
def dask_cluster(folder, workers, environment=None):
    """Each worker is one process with one thread, and no nanny starts it again."""
    from distributed import Client

    port, http_port, *worker_ports = free_ports(2 + workers)
    address, dask, log = f"tcp://{HOST}:{port}", [sys.executable, "-m", "dask"], folder / "dask.log"

    def local(http_port):
        return ["--host", HOST, "--no-dashboard", "--dashboard-address", f"{HOST}:{http_port}"]

    with ExitStack() as stack:
        command = [*dask, "scheduler", "--port", port, *local(http_port)]
        scheduler = stack.enter_context(running(command, log, cwd=folder))
        worker = [*dask, "worker", address, "--nthreads", 1, "--no-nanny", "--local-directory", folder]
        processes = [
            stack.enter_context(running([*worker, *local(port)], log, cwd=folder, env=environment))
            for port in worker_ports
        ]
        with Client(address, timeout=120, set_as_default=False) as client:
            wait_until(lambda: len(client.nthreads()) == workers, "Dask's workers")
        yield DaskCluster(address, scheduler, processes)
