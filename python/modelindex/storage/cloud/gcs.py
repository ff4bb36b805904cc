"""Google Cloud Storage, through its XML interface. google-auth finds and renews the credentials."""

from __future__ import annotations

import json
import logging
import re
from datetime import UTC
from threading import Lock
from typing import Any
from urllib.parse import quote, urlencode

from obstore.store import GCSStore

from modelindex.errors import UsageError
from modelindex.storage.cloud.client import Client, Request, is_on, setting
from modelindex.storage.cloud.failures import CredentialsError

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_NO_KEY = json.dumps({"private_key": "", "private_key_id": "", "client_email": "", "disable_oauth": True})
"""Keeps obstore from parsing the application's credentials, of which it knows only some kinds."""


class Connection(Client):
    def __init__(self, bucket: str) -> None:
        emulator = setting("STORAGE_EMULATOR_HOST")
        if emulator and "://" not in emulator:
            emulator = f"http://{emulator}"
        base = (emulator or setting("GOOGLE_BASE_URL") or "https://storage.googleapis.com").rstrip("/")
        super().__init__(f"gs://{bucket}", f"{base}/{bucket}")
        self._lock = Lock()
        self._credentials = None if emulator or is_on("GOOGLE_SKIP_SIGNATURE") else _find_credentials()
        options = self.options(self._credentials is not None)
        if not setting("GOOGLE_SERVICE_ACCOUNT", "GOOGLE_SERVICE_ACCOUNT_PATH", "GOOGLE_SERVICE_ACCOUNT_KEY"):
            options["service_account_key"] = _NO_KEY
        self.store = GCSStore(bucket, base_url=base, **options)

    def credential(self) -> Any:
        if self._credentials is None:
            return {"token": "", "expires_at": None}  # obstore asks for one before a put, even if it is not to sign
        from google.auth.exceptions import GoogleAuthError, TransportError
        from google.auth.transport.requests import Request

        with self._lock:
            try:
                if not self._credentials.valid:
                    self._credentials.refresh(Request())
            except TransportError:
                raise CredentialsError("Google's token service cannot be reached", "soon") from None
            except (GoogleAuthError, OSError, ValueError) as error:
                code = re.search(r"\b(invalid|unauthorized|access)_[a-z]{1,20}\b|was not found", str(error))
                cause = code[0].replace("was not found", "their token file is missing") if code else "they are refused"
                raise CredentialsError(f"the Google credentials give no token: {cause}") from None
            expiry = self._credentials.expiry
            return {"token": self._credentials.token, "expires_at": expiry and expiry.replace(tzinfo=UTC)}

    def listing(self, prefix: str, delimiter: str, token: str) -> Request:
        given = {"prefix": prefix, "delimiter": delimiter, "continuation-token": token}
        query = {"list-type": "2", "encoding-type": "url"} | {name: text for name, text in given.items() if text}
        credential = self.credential()
        headers = {"Authorization": f"Bearer {credential['token']}"} if credential["token"] else {}
        return f"{self.url}?{urlencode(query, quote_via=quote)}", headers


def _find_credentials() -> Any:
    import google.auth
    from google.auth.credentials import with_scopes_if_required
    from google.auth.exceptions import GoogleAuthError

    auth: Any = google.auth
    logging.getLogger("google.auth").addHandler(logging.NullHandler())  # it warns of a project, which is not needed
    path, key = setting("GOOGLE_SERVICE_ACCOUNT", "GOOGLE_SERVICE_ACCOUNT_PATH"), setting("GOOGLE_SERVICE_ACCOUNT_KEY")
    try:
        if key:
            credentials, _ = auth.load_credentials_from_dict(json.loads(key))
        else:
            # With scopes, it would look up the project, which takes a permission that reading does not.
            credentials, _ = auth.load_credentials_from_file(path) if path else auth.default()
    except (GoogleAuthError, ValueError):
        if named := "GOOGLE_SERVICE_ACCOUNT_KEY" if key else path or setting("GOOGLE_APPLICATION_CREDENTIALS"):
            raise UsageError(f"{named} is missing, or holds no Google credentials") from None
        raise UsageError(
            "no Google credentials were found: set GOOGLE_APPLICATION_CREDENTIALS, run"
            " `gcloud auth application-default login`, or set GOOGLE_SKIP_SIGNATURE=true for a public bucket"
        ) from None
    return with_scopes_if_required(credentials, _SCOPES)  # type: ignore[no-untyped-call]
