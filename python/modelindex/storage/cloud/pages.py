"""Pages of a listing. A page is the last one only if it is whole and says so: else its rest would look deleted."""

from collections.abc import Callable
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import NamedTuple
from urllib.parse import unquote, unquote_plus
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from modelindex.storage.cloud.failures import StoreError, from_answer

Entry = tuple[str, int, datetime, str]
"""An object's key, size, time and ETag."""


class Page(NamedTuple):
    entries: list[Entry]
    token: str
    """Asks for the next page. The last has none."""


def bad_page(why: str) -> StoreError:
    return StoreError(f"the store's listing is faulty: a page {why}", "soon")


def parse(body: bytes, read: Callable[[Element], Page]) -> Page:
    try:
        root = ElementTree.fromstring(body)
        if root.tag.rpartition("}")[2] != "Error":
            return read(root)
    except (ElementTree.ParseError, LookupError):
        raise bad_page("is truncated, or is no XML: check the endpoint and any proxy") from None
    except ValueError:
        raise bad_page("has an object without a name, a size or a time") from None
    raise bad_page(f"is an error ({from_answer(200, body.decode(errors='replace'))})")


def of_s3(root: Element) -> Page:
    """ListObjectsV2, which Google Cloud Storage speaks too."""
    space = _namespace(root, "ListBucketResult")
    contents, key, size, time, etag = (space + tag for tag in ("Contents", "Key", "Size", "LastModified", "ETag"))
    decode = _unquote if root.findtext(f"{space}EncodingType") == "url" else str
    entries = [
        (
            decode(_text(entry, key)),
            _size(entry, size),
            datetime.fromisoformat(_text(entry, time)),
            entry.findtext(etag, ""),
        )
        for entry in root.findall(contents)
    ]
    token, truncated = root.findtext(f"{space}NextContinuationToken", ""), root.findtext(f"{space}IsTruncated", "")
    if not token and truncated.strip().lower() != "false":
        raise bad_page("is not marked as the last, and names no next one")
    if int(root.findtext(f"{space}KeyCount") or 0) > len(entries) + len(root.findall(f"{space}CommonPrefixes")):
        raise bad_page("has fewer objects than it counts")
    return Page(entries, token)


def of_azure(root: Element) -> Page:
    _namespace(root, "EnumerationResults")
    token = root.findtext("NextMarker")
    if token is None or root.find("Blobs") is None:
        raise bad_page("is not marked as the last, and names no next one")
    entries = [
        (
            unquote(_text(blob, "Name")) if blob.find("Name[@Encoded='true']") is not None else _text(blob, "Name"),
            _size(blob, "Properties/Content-Length"),
            parsedate_to_datetime(_text(blob, "Properties/Last-Modified")),
            blob.findtext("Properties/Etag", ""),
        )
        for blob in root.iterfind("Blobs/Blob")
        if blob.findtext("Properties/ResourceType") != "directory" and blob.findtext("Metadata/hdi_isfolder") != "true"
    ]
    return Page(entries, token)


def _namespace(root: Element, tag: str) -> str:
    if root.tag.rpartition("}")[2] != tag:
        raise bad_page("is some other document: check the endpoint and any proxy")
    return root.tag.removesuffix(tag)


def _unquote(key: str) -> str:
    return unquote_plus(key, errors="surrogateescape") if "%" in key or "+" in key else key


def _text(element: Element, path: str) -> str:
    if text := element.findtext(path):
        return text
    raise ValueError(path)


def _size(element: Element, path: str) -> int:
    if 0 <= (size := int(_text(element, path))) < 1 << 63:
        return size
    raise ValueError(path)
