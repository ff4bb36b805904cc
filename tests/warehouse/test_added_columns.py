"""A column or a table is added in the schema alone."""

from typing import Annotated

import modelindex
import pytest
from modelindex import schema
from modelindex.warehouse import engine
from modelindex.warehouse.store import Store
from msgspec import Meta

PICKLES = "(SELECT count(*) FROM stored.pickles WHERE entry = part.entry)"


class Later(schema.Artifact, kw_only=True):
    plain: float | None = None
    shouted: Annotated[str | None, Meta(extra={"backfill": "upper(format)"})] = None
    counted: Annotated[int | None, Meta(extra={"backfill": PICKLES})] = None
    noted: Annotated[
        int | None, Meta(extra={"backfill": "count(*) FILTER (key = 'root_class')", "key": "root_class"})
    ] = None


@pytest.fixture
def upgrade(monkeypatch):
    def forget_columns():
        engine.columns.cache_clear()
        engine._rows.cache_clear()

    yield lambda: (monkeypatch.setitem(schema.TABLES, "artifacts", Later), forget_columns())
    forget_columns()


def test_older_parts_read_as_null_or_as_the_backfill(tmp_path, place, sql, upgrade):
    def nights(count):
        for _ in range(count):
            place("model.ptl", "lite.ptl")
            modelindex.crawl(tmp_path)

    nights(19)
    expected = [(None, "TORCH_LITE", *sql("SELECT count(*) FROM pickles")[0], 1)]
    upgrade()
    for more in (0, 17):
        nights(more)
        for crawl in (1, 19, None):
            assert sql("SELECT plain, shouted, counted, noted FROM artifacts", as_of=crawl) == expected
    assert {"counted" in part.columns for part in Store().manifest().history["artifacts"]} == {False, True}
