"""Seeded properties that hold for every fixture and every history of a folder."""

import random
import shutil
import tempfile
from pathlib import Path

import modelindex
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from modelindex.schema import DETAIL_TABLES

FIXTURES = Path(__file__).parents[1] / "fixtures"
FACTS = ("format", "format_version", "bytecode_version", "mobile_optimized", "tensors", "operators", "imports", "ports")


def facts(data):
    """None for no model, the status of one that is not ok, and otherwise what it holds."""
    try:
        model = modelindex.inspect(data)
    except modelindex.FormatError:
        return None
    assert model.error_kind != "internal", model.error
    return [getattr(model, fact) for fact in FACTS] if model.status == "ok" else model.status


MODELS = [
    pytest.param(path, id=str(path.relative_to(FIXTURES)))
    for family in ("torch", "executorch", "paddle", "other", "tensorflow_coreml")
    for path in sorted((FIXTURES / family).rglob("*"))
    if path.is_file() and isinstance(facts(path.read_bytes()), list)
]


@pytest.mark.parametrize("path", MODELS)
def test_every_prefix_is_damaged_or_no_model_or_the_same(path):
    data = path.read_bytes()
    allowed = [None, "damaged", whole := facts(data)]
    if whole[0] == "paddle_program":  # its version comes last and is optional, so it is a sound program without it
        allowed.append([whole[0], "0", *whole[2:]])
    if whole[0] == "onnx":  # its functions come last, and without them their calls read as custom operators
        main = modelindex.inspect(data).graphs[0].name
        allowed.append([*whole[:5], [operator for operator in whole[5] if operator.graph == main], *whole[6:]])
    step = 1 + len(data) // 3000
    for size in {*range(0, len(data), step), *range(max(0, len(data) - 100), len(data))}:
        assert facts(data[:size]) in allowed, f"cut to {size} bytes"


@pytest.mark.parametrize("path", MODELS)
def test_a_corrupt_file_raises_nothing(path):
    data, rng = path.read_bytes(), random.Random(path.name)
    for _ in range(100):
        corrupted = bytearray(data)
        for _ in range(rng.choice([1, 1, 4])):
            corrupted[rng.randrange(len(data))] = rng.choice([0, 0xFF, rng.randrange(256)])
        found = facts(bytes(corrupted))
        assert found in (None, "damaged", "refused") or isinstance(found, list)


def content_of(pattern):
    return min(FIXTURES.glob(pattern)).read_bytes()


PROGRAM = min(path for path in FIXTURES.glob("paddle/**/*.pdmodel") if path.with_suffix(".pdiparams").exists())
CONTENTS = {
    "checkpoint": content_of("torch/state_dict.pt"),
    "lite": content_of("torch/lite.ptl"),
    "pickle": content_of("torch/arrays_p2.pkl"),
    "program": PROGRAM.read_bytes(),
    "weights": PROGRAM.with_suffix(".pdiparams").read_bytes(),
    "pte": content_of("executorch/*.pte"),
    "record": content_of("executorch/*.etrecord"),
    "cut": content_of("torch/lite.ptl")[:500],
    "text": b"notes",
}
LIKELY = {
    "m.pdmodel": "program",
    "m.pdiparams": "weights",
    "m.pdiparams.info": "pickle",
    "m.pte": "pte",
    "m.etrecord": "record",
    "m.pt": "lite",
}
folders, names = st.sampled_from(["a", "b"]), st.sampled_from(sorted(LIKELY))
places = st.tuples(folders, names).map("/".join)
steps = st.one_of(
    st.tuples(st.just("write"), places, st.none() | st.sampled_from(sorted(CONTENTS))),
    st.tuples(st.just("rename"), places, places),
    st.tuples(st.just("delete"), places | folders, st.none()),
)


def apply(root, action, place, argument):
    path = root / place
    path.parent.mkdir(exist_ok=True)
    if action == "write":
        path.write_bytes(CONTENTS[argument or LIKELY[path.name]])
    elif action == "rename" and path.exists():
        (root / argument).parent.mkdir(exist_ok=True)
        path.replace(root / argument)
    elif path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def tables(warehouse):
    with modelindex.connect(warehouse) as connection:
        return {
            table: connection.sql(f"FROM {table} ORDER BY ALL").fetchall()
            for table in ("artifacts", "files", *DETAIL_TABLES)
        }


@settings(derandomize=True, deadline=None, database=None, max_examples=12)
@given(st.lists(st.lists(steps, min_size=1, max_size=3), min_size=2, max_size=5))
def test_crawling_step_by_step_equals_one_fresh_crawl(nights):
    with tempfile.TemporaryDirectory() as scratch:
        root, stepwise, fresh = (Path(scratch) / name for name in ("models", "stepwise", "fresh"))
        root.mkdir()
        (root / "README").write_text("so that the root is never empty")
        for night in [[("write", f"a/{name}", None) for name in LIKELY], *nights]:
            for step in night:
                apply(root, *step)
            last = modelindex.crawl(root, stepwise, jobs=1)
        assert last.formats == modelindex.crawl(root, fresh, jobs=1).formats
        assert tables(stepwise) == tables(fresh)
        with modelindex.connect(stepwise) as connection:
            present = """SELECT path FROM changes GROUP BY path HAVING arg_max(change, crawl_id) <> 'removed'
                         EXCEPT (SELECT moved_from FROM changes EXCEPT SELECT path FROM artifacts) ORDER BY 1"""
            assert (
                connection.sql(present).fetchall() == connection.sql("SELECT path FROM artifacts ORDER BY 1").fetchall()
            )
