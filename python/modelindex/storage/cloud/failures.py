"""Why a request failed, in our own words: the libraries' quote signed URLs, keys and the server's answer."""

import re
from typing import Literal

from modelindex.errors import ArchivedError, ErrorKind, NoSuchFileError, UnreadableError

Retry = Literal["never", "soon", "patiently"]


class StoreError(UnreadableError):
    """A request that failed."""

    def __init__(self, cause: str, retry: Retry = "never", http_status: int = 0, kind: ErrorKind = "io") -> None:
        super().__init__(cause, kind=kind)
        self.retry, self.http_status = retry, http_status


class DeniedError(StoreError):
    """The credentials may not read an object. S3 also says so of a missing one, unless they may list."""


class CredentialsError(StoreError):
    """The credentials are good for no request."""


class StoreDownError(StoreError):
    """A store fails every request, and is asked no more. This ends a crawl."""


_BAD_CREDENTIALS = {
    "AuthenticationFailed": "the key is wrong, or the signature has expired",
    "ExpiredToken": "they have expired",
    "InvalidAccessKeyId": "the store does not know the access key",
    "InvalidToken": "the session token is wrong",
    "RequestTimeTooSkewed": "they were signed at the wrong time, so set this machine's clock",
    "SignatureDoesNotMatch": "the secret key is wrong",
}
_TIMEOUT = "timed ?out"
_NETWORK: list[tuple[str, str, Retry]] = [
    ("certificate", "its TLS certificate is not trusted: set SSL_CERT_FILE, or AWS_CA_BUNDLE for S3", "never"),
    ("wrong.version.number|InvalidContentType", "it does not speak TLS: check the endpoint's https://", "never"),
    ("ProxyError|tunnel", "the proxy does not connect to it: check HTTPS_PROXY and NO_PROXY", "soon"),
    (_TIMEOUT, "it does not answer in time", "soon"),
    ("connection ?refused", "it refuses connections: check the endpoint", "soon"),
    ("dns error|NameResolution", "its name is not found: check the endpoint and the network", "soon"),
    ("HTTP error|sending request|ProtocolError|ConnectionError|SSLError", "the connection broke", "soon"),
]


def from_answer(status: int, body: str) -> UnreadableError:
    code = found[1] if (found := re.search(r"<Code>([A-Za-z]{1,40})</Code>", body)) else ""
    answer = f"the store answers {status} {code}".rstrip()
    if code in ("InvalidObjectState", "BlobArchived"):
        return ArchivedError("the object is in archival storage: restore it, then crawl with --full")
    if code in ("NoSuchBucket", "ContainerNotFound"):
        return StoreError("there is no such bucket")
    if code in _BAD_CREDENTIALS:
        return CredentialsError(f"{answer}: check the credentials; {_BAD_CREDENTIALS[code]}")
    if status == 401:
        return CredentialsError(f"{answer}: check the credentials")
    if status == 403:
        return DeniedError(f"{answer}: check the credentials, and that they may list and read there")
    if status == 412:
        return StoreError("the object changed while it was read")
    if status == 501:
        return StoreError(answer, http_status=status)
    if status in (429, 503):
        return StoreError(answer, "patiently")
    if status in (301, 307) or code == "AuthorizationHeaderMalformed":
        return StoreError(f"{answer}: check the endpoint and the region", http_status=status)
    return StoreError(answer, "soon" if status >= 500 or status == 408 or code == "RequestTimeout" else "never", status)


def from_exception(error: Exception, host: str) -> UnreadableError:
    """What obstore or urllib3 raised. Their URLs and paths are left out, since a key may hold any word."""
    text = f"{type(error).__name__} {error}"
    if status := re.search(r"status code: (\d{3})\b", text):
        if status[1] == "404" and not re.search("<Code>(NoSuchBucket|ContainerNotFound)<", text):
            return NoSuchFileError("there is no such object")
        return from_answer(int(status[1]), text)
    if "redirect without LOCATION" in text:
        return from_answer(301, "")
    text = re.sub(r'https?://\S+|path: ".*"', "", text)
    for pattern, cause, retry in _NETWORK:
        if re.search(pattern, text, re.IGNORECASE):
            kind: ErrorKind = "timeout" if pattern == _TIMEOUT else "io"
            return StoreError(f"the store at {host} cannot be reached: {cause}", retry, kind=kind)
    return StoreError(f"the store at {host} gives an answer that cannot be used ({type(error).__name__})", "soon")
