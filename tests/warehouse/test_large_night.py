"""After many models changed, their differences are worked out a few models at a time."""

import base64
import gzip
import json
import re

import modelindex
from fleets import write_checkpoint
from modelindex.warehouse import differences
from modelindex.warehouse.queries import run_query


def test_batches_give_every_difference_in_order(tmp_path, sql, monkeypatch):
    (root := tmp_path / "models").mkdir()
    for values in (b"old!", b"new!"):
        for name in ("a", "it's", "Z", "é", "b"):
            write_checkpoint(root / f"{name}.pt", {f"w{n:02}": values for n in range(30)})
        modelindex.crawl(root)
    expected = sql("SELECT * EXCLUDE (crawl_id) FROM differences ORDER BY path, aspect, name")
    assert sum(aspect == "weights" for _, aspect, *_ in expected) == 150

    monkeypatch.setattr(differences, "_TENSORS_AT_ONCE", 50)
    with modelindex.connect() as connection:
        assert len(differences.path_ranges(connection, "true", {})) == 4
        assert run_query(connection, "what-changed").fetchall() == expected
    block = re.search(r'id="data-facts-0"[^>]*>([^<]+)', modelindex.report())[1]
    lists = [model["sections"]["differences"] for model in json.loads(gzip.decompress(base64.b64decode(block)))]
    assert [(it["total"], len(it["rows"])) for it in lists] == [(len(expected) // 5, 24)] * 5
