"""Azure Blob Storage, with an account's key, a shared access signature, or an identity that azure-identity finds."""

from __future__ import annotations

import base64
import hmac
import logging
import re
import time
from datetime import UTC, datetime
from email.utils import formatdate
from threading import Lock
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from obstore.store import AzureStore

from modelindex.errors import UsageError
from modelindex.storage.cloud import pages
from modelindex.storage.cloud.client import Client, Request, is_on, setting
from modelindex.storage.cloud.failures import CredentialsError

_VERSION = "2023-11-03"
_SCOPE = "https://storage.azure.com/.default"
_RENEW_SECONDS_EARLY = 300
_AZURITE = {
    "accountname": "devstoreaccount1",
    "accountkey": "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==",
    "blobendpoint": "http://127.0.0.1:10000/devstoreaccount1",
}
"""The emulator's account, which is the same everywhere."""


class Connection(Client):
    read_page = staticmethod(pages.of_azure)

    def __init__(self, container: str) -> None:
        given = _connection_string()
        account = given.get("accountname") or setting("AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT")
        endpoint = given.get("blobendpoint") or setting("AZURE_STORAGE_ENDPOINT", "AZURE_ENDPOINT")
        if not endpoint:
            if not account:
                raise UsageError("no storage account is named: set AZURE_STORAGE_ACCOUNT_NAME")
            scheme, suffix = given.get("defaultendpointsprotocol", "https"), given.get("endpointsuffix")
            endpoint = f"{scheme}://{account}.blob.{suffix or 'core.windows.net'}"
        endpoint = endpoint.rstrip("/")
        super().__init__(f"az://{container}", f"{endpoint}/{container}")
        self._account = account or str(urlsplit(endpoint).hostname).partition(".")[0]
        self._is_signed = not is_on("AZURE_SKIP_SIGNATURE")
        self._secret, self._lock = _secret(given), Lock()
        self._identity = _find_identity() if self._is_signed and not self._secret else None
        self._token: Any = None
        options = self.options(self._is_signed)
        self.store = AzureStore(container, account_name=self._account, endpoint=endpoint, use_emulator=False, **options)

    def credential(self) -> Any:
        if self._identity is None:
            return self._secret | {"expires_at": None} if self._is_signed else {}
        from azure.core.exceptions import AzureError

        with self._lock:
            try:
                if self._token is None or self._token.expires_on < time.time() + _RENEW_SECONDS_EARLY:
                    self._token = self._identity.get_token(_SCOPE)
            except AzureError as error:
                if code := re.search(r"AADSTS\d+", str(error)):
                    raise CredentialsError(f"Azure refuses the identity with {code[0]}") from None
                raise CredentialsError(
                    "no Azure identity gives a token: run `az login`, or set AZURE_STORAGE_CONNECTION_STRING"
                ) from None
            return {"token": self._token.token, "expires_at": datetime.fromtimestamp(self._token.expires_on, UTC)}

    def listing(self, prefix: str, delimiter: str, token: str) -> Request:
        given = {"prefix": prefix, "delimiter": delimiter, "marker": token}
        query = {"restype": "container", "comp": "list", "include": "metadata"}
        query |= {name: text for name, text in given.items() if text}
        headers, credential = {"x-ms-date": formatdate(usegmt=True), "x-ms-version": _VERSION}, self.credential()
        if "token" in credential:
            headers["Authorization"] = f"Bearer {credential['token']}"
        elif "access_key" in credential:
            # Shared Key: the method, 11 standard headers that are empty here, Azure's headers, the resource.
            lines = ["GET", *[""] * 11, *map(":".join, headers.items()), f"/{self._account}{urlsplit(self.url).path}"]
            text = "\n".join([*lines, *map(":".join, sorted(query.items()))])
            signature = hmac.digest(base64.b64decode(credential["access_key"]), text.encode(), "sha256")
            headers["Authorization"] = f"SharedKey {self._account}:{base64.b64encode(signature).decode()}"
        return f"{self.url}?{urlencode([*query.items(), *credential.get('sas_token', [])], quote_via=quote)}", headers


def _connection_string() -> dict[str, str]:
    pairs = (pair.partition("=") for pair in (setting("AZURE_STORAGE_CONNECTION_STRING") or "").split(";"))
    given = {name.strip().lower(): value.strip() for name, _, value in pairs}
    is_emulated = given.get("usedevelopmentstorage", "").lower() == "true" or is_on("AZURE_STORAGE_USE_EMULATOR")
    return _AZURITE | given if is_emulated else given


def _secret(given: dict[str, str]) -> dict[str, Any]:
    key, signature = given.get("accountkey"), given.get("sharedaccesssignature")
    if not key and not signature:
        key = setting("AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_ACCESS_KEY", "AZURE_STORAGE_KEY")
        signature = setting("AZURE_STORAGE_SAS_KEY", "AZURE_STORAGE_SAS_TOKEN")
    if key:
        try:
            base64.b64decode(key, validate=True)
        except ValueError:
            raise UsageError("the Azure account key is not Base64: copy it again") from None
        return {"access_key": key}
    if signature:  # a plus is a digit of Base64 there, and never a space
        return {"sas_token": parse_qsl(signature.removeprefix("?").replace("+", "%2B"))}
    return {"token": token} if (token := setting("AZURE_STORAGE_TOKEN")) else {}


def _find_identity() -> Any:
    from azure.identity import DefaultAzureCredential

    logging.getLogger("azure").addHandler(logging.NullHandler())  # its warnings quote the servers' answers
    try:
        return DefaultAzureCredential()
    except ValueError:
        raise UsageError("the Azure identity is set up wrongly: check the AZURE_ variables") from None
