"""Requests to one bucket.

obstore reads objects. Listings are fetched here, because obstore takes a faulty page for the last one, and fails a
whole listing over one odd key.
"""

from __future__ import annotations

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies

import urllib3

from modelindex.errors import ModelIndexError, UsageError
from modelindex.storage.cloud import pages
from modelindex.storage.cloud.failures import StoreError, from_answer, from_exception
from modelindex.storage.cloud.retries import Retries

if TYPE_CHECKING:
    from obstore.store import ObjectStore

T = TypeVar("T")
Request = tuple[str, dict[str, str]]
"""A URL and its headers."""

READ_TIMEOUT, LISTING_TIMEOUT = 10.0, 20.0
"""Seconds in which no byte arrives."""
_ODD_KEY = re.compile("(^|/)\\.{0,2}(/|$)|[\x00-\x1f\x7f\udc80-\udcff]")


class Client(ABC):
    """Threads may share it."""

    store: ObjectStore
    read_page = staticmethod(pages.of_s3)

    def __init__(self, name: str, url: str, ca_bundle: str | None = None) -> None:
        """`name` is the bucket as users write it, and `url` where it is served."""
        if not re.match(r"https?://[^/?#]", url):
            raise UsageError(f"the endpoint of {name} is no URL: it must start with https:// or http://")
        self.url, self._retries, self._ca_bundle = url, Retries(name), ca_bundle
        self._http = _connections(url, ca_bundle)

    @abstractmethod
    def credential(self) -> Any:
        """The current credential, as obstore takes it."""

    @abstractmethod
    def listing(self, prefix: str, delimiter: str, token: str) -> Request:
        """The signed request for a page."""

    def options(self, is_signed: bool) -> dict[str, Any]:
        """For obstore."""
        client: dict[str, Any] = {
            "allow_http": True,  # only an endpoint that the user set can be plain HTTP
            "read_timeout": timedelta(seconds=READ_TIMEOUT),
            "timeout": timedelta(minutes=10),
        }
        if self._ca_bundle:
            client["root_certificate"] = Path(self._ca_bundle).read_bytes()
        return {
            "client_options": client,
            "retry_config": {"max_retries": 0},
            "skip_signature": not is_signed,
            "credential_provider": self.credential,
        }

    def call(self, key: str, request: Callable[[ObjectStore], T]) -> T:
        """Make a request about one object through obstore, again if need be."""
        if _ODD_KEY.search(key):
            raise StoreError("its key has an empty, . or .. part, or a control character: rename the object")
        return self._retries.run(key, partial(self.attempt, lambda: request(self.store)))

    def list(self, prefix: str, delimiter: str = "") -> Iterator[list[pages.Entry]]:
        """Every object whose key starts with the prefix, page by page."""
        token, tokens = "", set[str]()

        def fetch() -> pages.Page:
            answer = self.send(self.listing(prefix, delimiter, token))
            if answer.status != 200:
                raise from_answer(answer.status, answer.data.decode(errors="replace"))
            page = pages.parse(answer.data, self.read_page)
            if page.token in tokens:
                raise pages.bad_page("comes a second time")
            if not all(key.startswith(prefix) for key, _, _, _ in page.entries):
                raise pages.bad_page("is of another prefix")
            return page

        while True:
            entries, token = self._retries.run(prefix, partial(self.attempt, fetch))
            yield entries
            if not token:
                return
            tokens.add(token)

    def send(self, request: Request) -> urllib3.BaseHTTPResponse:
        return self._http.request("GET", request[0], headers=request[1], retries=False, timeout=LISTING_TIMEOUT)

    def attempt(self, request: Callable[[], T]) -> T:
        try:
            return request()
        except ModelIndexError:
            raise
        except Exception as error:
            failure = from_exception(error, urlsplit(self.url).netloc.rpartition("@")[2])
        if isinstance(failure, StoreError) and failure.retry == "soon":
            self.credential()  # obstore hides it if renewing this is what failed
        raise failure


def setting(*names: str) -> str | None:
    """The first of some environment variables that is set, without the line break that ends a mounted secret."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), None)


def is_on(*names: str) -> bool:
    return (setting(*names) or "").lower() in ("1", "true", "on", "yes", "y")


def _connections(url: str, ca_bundle: str | None) -> urllib3.PoolManager:
    options: dict[str, Any] = {"maxsize": 256, "ca_certs": ca_bundle}
    proxy = None
    if getproxies():
        from requests.utils import get_environ_proxies, select_proxy  # these know address ranges in NO_PROXY

        proxy = select_proxy(url, get_environ_proxies(url))
    if not proxy:
        return urllib3.PoolManager(**options)
    address = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
    login = urllib3.make_headers(proxy_basic_auth=address.auth and unquote(address.auth))
    return urllib3.ProxyManager(address.url, proxy_headers=login, **options)
