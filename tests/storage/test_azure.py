"""`az://`, against an imitation of the three requests that a crawl makes of Azure Blob Storage."""

import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock
from urllib.parse import urlsplit

import modelindex
import pytest
from fleets import FIXTURES
from modelindex.storage import stores
from servers import HOST, client_environment

BLOBS = {f"net/{path.name}": path.read_bytes() for path in (FIXTURES / "paddle/mlp").iterdir()}
BLOBS |= {"net/cold.pt": b"archived", "net/denied.pt": b"denied"}
REFUSALS = {"net/cold.pt": (409, "BlobArchived"), "net/denied.pt": (403, "AuthorizationFailure")}
TIME = "Fri, 01 Jan 2027 00:00:00 GMT"


class Container(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        name = url.path.removeprefix("/models/")
        if "comp=list" in url.query:
            blobs = "".join(
                f"<Blob><Name>{name}</Name><Properties><Last-Modified>{TIME}</Last-Modified><Etag>0x1</Etag>"
                f"<Content-Length>{len(data)}</Content-Length><Content-Type>a/b</Content-Type></Properties></Blob>"
                for name, data in BLOBS.items()
            )
            self.answer(200, f"<EnumerationResults><Blobs>{blobs}</Blobs></EnumerationResults>".encode())
        elif name in REFUSALS or name not in BLOBS:
            status, code = REFUSALS.get(name, (404, "BlobNotFound"))
            self.answer(status, f"<Error><Code>{code}</Code></Error>".encode())
        elif span := self.headers["Range"]:
            first, last = map(int, span.removeprefix("bytes=").split("-"))
            self.answer(206, BLOBS[name][first : last + 1], f"bytes {first}-{last}/{len(BLOBS[name])}")
        else:
            self.answer(200, BLOBS[name])

    def do_HEAD(self):
        self.do_GET()

    def answer(self, status, body, span=None):
        self.send_response(status)
        headers = {"Content-Length": len(body), "Last-Modified": TIME, "ETag": '"0x1"', "Content-Range": span}
        for name, value in headers.items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    def log_message(self, *_):
        pass


@pytest.fixture
def container():
    with ThreadingHTTPServer((HOST, 0), Container) as server:
        threading.Thread(target=server.serve_forever).start()
        endpoint = f"http://{HOST}:{server.server_port}"
        settings = f"AccountName=team;BlobEndpoint={endpoint};SharedAccessSignature=sv=1&sig=hidden"
        environment = client_environment(endpoint) | {"AZURE_STORAGE_CONNECTION_STRING": settings}
        try:
            with mock.patch.dict(os.environ, environment, clear=True):
                config = stores.connect("az://models").config
                assert (config["endpoint"], config["sas_key"]) == (endpoint, "sv=1&sig=hidden")  # before any request
                yield "az://models"
        finally:
            server.shutdown()


def test_a_container_is_crawled_and_its_signature_stays_out_of_errors(container, sql):
    done = modelindex.crawl(container)
    assert (done.ok, done.unreadable, done.skipped) == (1, 1, 1)
    assert sql("SELECT error FROM artifacts WHERE status = 'unreadable'") == [
        ("the store answers 403 AuthorizationFailure: check the credentials, and that they may list and read there",)
    ]
