"""How much history a warehouse keeps."""

import re
from datetime import UTC, datetime

from modelindex.errors import UsageError
from modelindex.warehouse.manifest import Manifest
from modelindex.warehouse.store import Store

_SECONDS_A_DAY = 24 * 3600


def parse_days(period: int | str) -> int | None:
    """None is forever."""
    text = str(period).strip().lower()
    if text == "forever":
        return None
    if days := re.fullmatch(r"([0-9]{1,6}) ?(?:d|days?)?", text):
        return int(days[1])
    raise UsageError(f"--keep-history {period}: give a number of days, such as 90, or `forever`")


def first_crawl_to_keep(store: Store, manifest: Manifest) -> int:
    """The crawl whose state held when the period began: `--as-of` must answer for every moment since."""
    if manifest.keep_days is None:
        return manifest.history_since
    now, period = datetime.now(UTC), manifest.keep_days * _SECONDS_A_DAY
    older = (crawl.crawl_id for crawl in store.crawls(manifest) if (now - crawl.finished_at).total_seconds() >= period)
    return max([manifest.history_since, *older])
