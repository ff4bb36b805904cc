"""`show-pickle --depth` converts only what it shows, and shows what a cut of the whole would."""

import collections
import pickle
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from modelindex._native import Pickles, Source
from modelindex.cli.show_pickle.tree import Cut, json_value, tree

TORCH = Path(__file__).parents[1] / "fixtures/torch"

atoms = st.none() | st.integers() | st.text(max_size=30) | st.binary()
keys = st.recursive(atoms, lambda inner: st.tuples(inner, inner) | st.frozensets(inner, max_size=1), max_leaves=4)
values = st.recursive(
    atoms | st.sets(st.integers()),
    lambda inner: (
        st.lists(inner)
        | st.tuples(inner, inner)
        | st.dictionaries(keys, inner)
        | st.dictionaries(keys, inner).map(collections.OrderedDict)
        | st.lists(inner).map(collections.deque)
        | st.builds(SimpleNamespace, field=inner)
        | inner.map(lambda shared: [[[shared]], shared, {"again": shared}])
    ),
)


def assert_outlines_agree(content):
    pickles = Pickles(Source(content))
    for name in pickles.names:
        whole = pickles.load(name, verbatim=True)
        for depth in range(1, 6):
            outline = pickles.outline(name, depth, Cut)
            assert list(tree(outline, depth)) == list(tree(whole, depth))
            assert json_value(outline, depth) == json_value(whole, depth)


@given(values, st.sampled_from([2, 5]))
def test_an_outline_shows_as_the_whole_value_does(value, protocol):
    cycle = [value]
    cycle.append({"back": cycle})
    assert_outlines_agree(pickle.dumps(cycle, protocol))


@pytest.mark.parametrize("name", ["state_dict.pt", "legacy.pth", "lite.ptl"])
def test_so_does_that_of_a_torch_file(name):
    assert_outlines_agree((TORCH / name).read_bytes())


def test_hidden_records_take_no_memory():
    records = [{"id": number, "tags": [str(number)]} for number in range(10_000)]
    pickles = Pickles.check(Source(pickle.dumps(records)), "records.pkl")
    tracemalloc.start()
    outline = pickles.outline(pickles.main, 1, Cut)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert list(tree(outline, 1)) == ["[", *["  {... 2 items},"] * len(records), "]"]
    assert peak < 20 * len(records)
