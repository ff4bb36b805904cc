"""S3. botocore resolves the endpoint, the addressing style, the region and the credentials, and signs listings."""

from __future__ import annotations

import re
import ssl
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from threading import Lock
from typing import Any, NoReturn

from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import Session
from obstore.store import S3Store

from modelindex.errors import ModelIndexError, UsageError
from modelindex.storage.cloud.client import Client, Request, T, is_on, setting
from modelindex.storage.cloud.failures import CredentialsError, DeniedError, StoreError

_CREDENTIALS_LAST = timedelta(minutes=10)
"""botocore renews temporary credentials while they have more than this left."""
_SETTING_ERRORS = {
    "ProfileNotFound": "there is no such profile: check AWS_PROFILE",
    "ConfigParseError": "a config or credentials file cannot be parsed",
    "PartialCredentialsError": "an access key comes without its secret key",
    "InvalidRegionError": "the region is no region's name",
    "InvalidS3AddressingStyleError": "addressing_style must be auto, virtual or path",
    "ValueError": "the endpoint is no URL",
    "ParamValidationError": "the bucket's name is not valid",
    "CredentialRetrievalError": "the profile's credential source failed",
    "JSONDecodeError": "the profile's credential_process prints no JSON",
    "FileNotFoundError": "the profile's credential_process or token file is missing",
    "SSOTokenLoadError": "run `aws sso login`",
    "TokenRetrievalError": "run `aws sso login`",
    "UnauthorizedSSOTokenError": "run `aws sso login`",
}


class _Prepared(Exception):
    """Carries a signed request out of botocore, whose own parser would take most of a listing's time."""


class Connection(Client):
    def __init__(self, bucket: str) -> None:
        self._bucket, self._is_signed = bucket, not is_on("AWS_SKIP_SIGNATURE")
        self._lock, self._is_located = Lock(), False
        try:
            self._session = Session()
            if (key := setting("AWS_ACCESS_KEY_ID")) and (secret := setting("AWS_SECRET_ACCESS_KEY")):
                self._session.set_credentials(key, secret, setting("AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN"))
            self._credentials = self._session.get_credentials() if self._is_signed else None
            if self._is_signed and self._credentials is None:
                raise UsageError(
                    "no AWS credentials were found: set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY,"
                    " or AWS_SKIP_SIGNATURE=true for a public bucket"
                )
            self.credential()
            ca_bundle = self._ca_bundle_file()
            self._resolve(setting("AWS_REGION") or self._session.get_config_variable("region") or "us-east-1")
        except ModelIndexError:
            raise
        except (BotoCoreError, OSError, ValueError) as error:
            raise UsageError(f"the AWS settings cannot be used: {_cause(error)}") from None
        super().__init__(f"s3://{bucket}", self.url, ca_bundle)
        self._open()

    def credential(self) -> Any:
        if self._credentials is None:
            return None
        try:
            keys = self._credentials.get_frozen_credentials()
        except (BotoCoreError, ClientError, OSError, RuntimeError) as error:
            raise CredentialsError(f"the AWS credentials cannot be obtained: {_cause(error)}") from None
        return {
            "access_key_id": keys.access_key,
            "secret_access_key": keys.secret_key,
            "token": keys.token,
            "expires_at": datetime.now(UTC) + _CREDENTIALS_LAST,
        }

    def listing(self, prefix: str, delimiter: str, token: str) -> Request:
        payer = is_on("AWS_REQUEST_PAYER") or setting("AWS_REQUEST_PAYER") == "requester"
        given = {"Prefix": prefix, "Delimiter": delimiter, "ContinuationToken": token}
        given["RequestPayer"] = "requester" if payer else ""
        try:
            self._botocore.list_objects_v2(Bucket=self._bucket, **{name: text for name, text in given.items() if text})
        except _Prepared as prepared:
            return prepared.args[0].url, dict(prepared.args[0].headers)
        raise AssertionError("botocore sent the request itself")

    def attempt(self, request: Callable[[], T]) -> T:
        store = self.store
        try:
            return super().attempt(request)
        except StoreError as error:
            # obstore follows a 307 by itself, without the signature, and is denied there.
            if error.http_status in (301, 307, 400) or isinstance(error, DeniedError):
                super().attempt(self._locate)
            if self.store is store:
                raise
        return super().attempt(request)

    def _locate(self) -> None:
        """Move to the region that the store names, which it does even to those who may not list."""
        with self._lock:
            if self._is_located:
                return
            answer, self._is_located = self.send(self.listing("", "/", "")), True
            in_body = re.search(rb"<Region>([\w-]+)</Region>", answer.data)
            region = answer.headers.get("x-amz-bucket-region") or (in_body and in_body[1].decode())
            if region and region != self.region:
                self._resolve(region)
                self._open()

    def _resolve(self, region: str) -> None:
        def hand_over(request: Any, **_: object) -> NoReturn:
            raise _Prepared(request)

        config = Config(signature_version=None if self._is_signed else UNSIGNED, retries={"total_max_attempts": 1})
        # Ignoring obstore's own name for the endpoint would send a private store's requests to AWS.
        endpoint = None if setting("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL") else setting("AWS_ENDPOINT")
        client = self._session.create_client("s3", region, endpoint_url=endpoint, config=config)
        client.meta.events.register("before-send.s3.ListObjectsV2", hand_over)
        self._botocore, self.region = client, region
        self.url = self.listing("", "", "")[0].partition("?")[0].rstrip("/")

    def _open(self) -> None:
        # The URL has the bucket in it. AWS_ENDPOINT_URL_S3 would outrank a plain `endpoint`.
        place: dict[str, Any] = {"aws_endpoint_url_s3": self.url, "virtual_hosted_style_request": True}
        self.store = S3Store(self._bucket, region=self.region, **place, **self.options(self._is_signed))

    def _ca_bundle_file(self) -> str | None:
        path: str | None = self._session.get_config_variable("ca_bundle") or setting("REQUESTS_CA_BUNDLE")
        try:
            if path:
                ssl.create_default_context(cafile=path)
        except OSError:
            raise UsageError(f"the CA bundle {path} is missing, or holds no PEM certificate") from None
        return path


def _cause(error: Exception) -> str:
    """botocore's messages may quote a line of a credentials file, or a credential process's output."""
    if isinstance(error, ClientError):
        return f"{error.operation_name} answers {error.response.get('Error', {}).get('Code')}"
    return _SETTING_ERRORS.get(type(error).__name__, type(error).__name__)
