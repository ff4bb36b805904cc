"""`report`: from a warehouse to one HTML document."""

import gzip
import hashlib
from base64 import b64encode
from collections.abc import Iterable
from datetime import date
from functools import partial
from pathlib import Path
from string import Template

import msgspec

from modelindex.checks.check import check
from modelindex.errors import UsageError
from modelindex.paths import PathLike
from modelindex.reports.html.data import Fleet, blocks
from modelindex.reports.html.findings import crawl_before, unoptimized_paths
from modelindex.warehouse.store import Store
from modelindex.warehouse.views import connect, crawl_at

_WEB = Path(__file__).with_name("web")
_SCRIPTS = ["common.js", "charts.js", "findings.js", "models.js", "details.js", "main.js"]


def report(
    warehouse: PathLike | None = None,
    *,
    runtimes: str | Iterable[str] = (),
    config: PathLike | None = None,
    baseline: PathLike | None = None,
    since: int | str | date | None = None,
    as_of: int | str | date | None = None,
) -> str:
    """The fleet as a page that needs no other file. Its findings are those of `check` with the same arguments.

    A finding is new if it was not there as of `since`: a crawl's number, a date or a time, by default the crawl before.
    """
    store = Store(warehouse)
    manifest = store.require_manifest()
    crawls = store.crawls(manifest)
    last = manifest.crawl_id if as_of is None else crawl_at(as_of, crawls, manifest)
    kept = {crawl.crawl_id: crawl for crawl in crawls if crawl.crawl_id <= last and manifest.has_state(crawl.crawl_id)}
    earlier = crawl_before(list(kept.values())) if since is None else crawl_at(since, crawls, manifest)
    if earlier > last:
        raise UsageError(f"--since {since} is later than --as-of {as_of}")

    named = runtimes if isinstance(runtimes, str) else list(runtimes)
    judge = partial(check, warehouse=warehouse, runtimes=named, config=config, baseline=baseline)
    now = judge(as_of=as_of)
    before = judge(as_of=earlier) if earlier else None
    unoptimized = unoptimized_paths(now, partial(check, warehouse=warehouse, as_of=last))
    with connect(warehouse, as_of=last) as connection:
        fleet = Fleet(connection, list(kept.values()), kept.get(earlier), now, before, unoptimized)
        data = "\n".join(_pack(*block) for block in blocks(fleet))

    style, script = _read("style.css"), "\n".join(['"use strict";', *map(_read, _SCRIPTS)])
    policy = f"default-src 'none'; img-src data:; style-src {_digest(style)}; script-src {_digest(script)}"
    return Template(_read("page.html")).substitute(policy=policy, style=style, script=script, data=data)


def _pack(name: str, value: object) -> str:
    """In Base64, no text from a file can be taken for markup."""
    packed = b64encode(gzip.compress(msgspec.json.encode(value), compresslevel=4, mtime=0)).decode()
    return f'<script type="application/gzip" id="data-{name}">{packed}</script>'


def _digest(source: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _read(name: str) -> str:
    return (_WEB / name).read_text(encoding="utf-8")
