"""Connecting to an object store with its standard settings, and putting its errors into words."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from typing import TYPE_CHECKING, Any

from modelindex.errors import ArchivedError, ModelIndexError, UnreadableError, UsageError

if TYPE_CHECKING:
    from obstore.store import ClientConfig, ObjectStore, RetryConfig, S3Credential

_CLIENT: ClientConfig = {
    "allow_http": True,  # only an endpoint that the user set can be plain HTTP
    "read_timeout": timedelta(seconds=20),
    "timeout": timedelta(minutes=10),
}
_RETRIES: RetryConfig = {
    "max_retries": 6,
    "retry_timeout": timedelta(seconds=30),
    "backoff": {"init_backoff": timedelta(milliseconds=100), "max_backoff": timedelta(seconds=5), "base": 2},
}
_CREDENTIALS_LAST = timedelta(minutes=10)
"""botocore renews temporary credentials while they have more than this left."""
_ADVICE: dict[int, str] = {
    HTTPStatus.UNAUTHORIZED: "check the credentials",
    HTTPStatus.FORBIDDEN: "check the credentials, and that they may list and read there",
}


def connect(bucket: str) -> ObjectStore:
    scheme = bucket.partition(":")[0]
    if scheme not in _SETTINGS:
        raise UsageError(f"{scheme}:// is not read: give a path, or a URL that starts with s3://, gs:// or az://")
    if not re.fullmatch(r"[\w.-]+", bucket.partition("://")[2], re.ASCII):
        raise UsageError(f"the URL names no bucket: write {scheme}://BUCKET/PREFIX")
    try:
        from obstore.store import from_url

        settings = {name: value for name, value in _SETTINGS[scheme]().items() if value}
    except ImportError:
        raise UsageError(f"{scheme}:// needs the extra `cloud`: pip install obstore botocore") from None
    with explained():
        store: ObjectStore = from_url(bucket, client_options=_CLIENT, retry_config=_RETRIES, **settings)
    return store


def _aws_settings() -> dict[str, Any]:
    """What the environment leaves open, botocore finds where the AWS tools do."""

    def is_set(*names: str) -> bool:
        return any(os.environ.get(f"AWS_{name}") for name in names)

    has_keys = is_set("ACCESS_KEY_ID") or os.environ.get("AWS_SKIP_SIGNATURE", "").lower() in ("true", "1")
    has_region, has_endpoint = is_set("REGION", "DEFAULT_REGION"), is_set("ENDPOINT", "ENDPOINT_URL", "ENDPOINT_URL_S3")
    if has_keys and has_region:
        return {}
    from botocore.exceptions import BotoCoreError
    from botocore.session import Session

    try:
        session = Session()
        profile = session.get_scoped_config()
        credentials: Any = None if has_keys else session.get_credentials()
    except BotoCoreError as error:
        raise UsageError(f"the AWS profile cannot be used ({type(error).__name__}): check AWS_PROFILE") from None
    if not has_keys and credentials is None:
        raise UsageError(
            "no AWS credentials were found: set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY,"
            " or AWS_SKIP_SIGNATURE=true for a public bucket"
        )

    def current_credentials() -> S3Credential:
        keys, expiry = credentials.get_frozen_credentials(), datetime.now(UTC) + _CREDENTIALS_LAST
        return {
            "access_key_id": keys.access_key,
            "secret_access_key": keys.secret_key,
            "token": keys.token,
            "expires_at": expiry,
        }

    return {
        "region": None if has_region else profile.get("region"),
        "endpoint": None if has_endpoint else profile.get("endpoint_url"),
        "credential_provider": credentials and current_credentials,
    }


def _google_settings() -> dict[str, Any]:
    emulator = os.environ.get("STORAGE_EMULATOR_HOST")
    return {"base_url": emulator, "skip_signature": bool(emulator)}


def _azure_settings() -> dict[str, Any]:
    pairs = (pair.partition("=") for pair in os.environ.get("AZURE_STORAGE_CONNECTION_STRING", "").split(";"))
    given = {name.strip().lower(): value.strip() for name, _, value in pairs}
    account, suffix = given.get("accountname"), given.get("endpointsuffix")
    return {
        "account_name": account,
        "account_key": given.get("accountkey"),
        "sas_key": given.get("sharedaccesssignature"),
        "endpoint": given.get("blobendpoint") or (suffix and f"https://{account}.blob.{suffix}"),
    }


_SETTINGS = {"s3": _aws_settings, "gs": _google_settings, "az": _azure_settings}
"""The standard settings that obstore does not take from the environment by itself."""


@contextmanager
def explained() -> Iterator[None]:
    """None of obstore's own words pass: they quote the request's URL, with its signature, and the server's answer."""
    try:
        yield
    except ModelIndexError:
        raise
    except Exception as error:
        raise _explain(error) from None


def _explain(error: Exception) -> UnreadableError:
    text = str(error)
    code, status = re.search(r"<Code>([A-Za-z]{1,40})</Code>", text), re.search(r"status code: (\d{3})\b", text)
    if code and code[1] in ("InvalidObjectState", "BlobArchived"):
        return ArchivedError("the object is in archival storage: restore it, then crawl with --full")
    if code and code[1] in ("NoSuchBucket", "ContainerNotFound"):
        return UnreadableError("there is no such bucket")
    if isinstance(error, FileNotFoundError):
        return UnreadableError("there is no such object")
    if status and int(status[1]) == HTTPStatus.PRECONDITION_FAILED:
        return UnreadableError("the object changed while it was read")
    if "redirect without LOCATION" in text or (code and code[1] == "AuthorizationHeaderMalformed"):
        return UnreadableError("the bucket is in another region: set AWS_REGION")
    if status:
        advice = _ADVICE.get(int(status[1]))
        answer = f"{status[1]} {code[1]}" if code else status[1]
        return UnreadableError(f"the store answers {answer}: {advice}" if advice else f"the store answers {answer}")
    if "empty path segment" in text or "illegal character sequence" in text:
        return UnreadableError("a key there has //, a . or .. part, or a control character, which cannot be read")
    if "Account must be specified" in text:
        return UnreadableError("no storage account is named: set AZURE_STORAGE_ACCOUNT_NAME")
    if re.search("HTTP error|error sending request|timed out", text):
        return UnreadableError("the store cannot be reached: check the network, the endpoint and the credentials")
    return UnreadableError(f"the store's client failed ({type(error).__name__}): check its settings and credentials")
