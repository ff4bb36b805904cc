"""Clients of S3, Google Cloud Storage and Azure, set up as each store's own tools would be."""

from __future__ import annotations

import re
from importlib import import_module
from typing import TYPE_CHECKING

from modelindex.errors import UsageError

if TYPE_CHECKING:
    from modelindex.storage.cloud.client import Client

_MODULES = {"s3": "s3", "gs": "gcs", "az": "azure"}


def connect(url: str) -> Client:
    """The client of a bucket, such as `s3://models`. The store is not asked anything yet."""
    scheme, _, bucket = url.partition("://")
    if scheme not in _MODULES:
        raise UsageError(f"{scheme}:// is not read: give a path, or a URL that starts with s3://, gs:// or az://")
    if not re.fullmatch(r"[\w.-]+", bucket, re.ASCII):
        raise UsageError(f"the URL names no bucket: write {scheme}://BUCKET/PREFIX")
    try:
        client: Client = import_module(f"{__name__}.{_MODULES[scheme]}").Connection(bucket)
    except ImportError as error:
        raise UsageError(f"{scheme}:// needs {error.name}: pip install 'modelindex[cloud]'") from None
    return client
