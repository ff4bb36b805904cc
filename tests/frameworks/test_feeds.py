"""The arrays that go into a model and come out of it."""

import json
import math

import numpy as np
import pytest
from modelindex import Feed, RefusedError, UsageError
from modelindex.cli.framework_options import FeedOptions
from modelindex.frameworks.probe.feeds import make_feeds
from modelindex.frameworks.probe.values import NamedArray, compare, save_values
from modelindex.frameworks.process.signature import Variable

IMAGE, IDS = Variable("image", dtype="float16", shape=[-1, 3, -1]), Variable("ids", dtype="int64", shape=[-1, 2])
WORDS = Variable("words", dtype="int64", shape=[-1, 1], lod_level=1)


def value(numbers, dtype="float32", name="v"):
    return NamedArray(name, dtype, np.array(numbers, dtype))


def test_ones_have_each_inputs_dtype_and_shape():
    image, ids = make_feeds([IMAGE, IDS], Feed(batch_size=4, shapes={"image": [-1, 3, 5]}), {})
    assert [(each.array.dtype, each.shape) for each in (image, ids)] == [("float16", [4, 3, 5]), ("int64", [4, 2])]
    assert (image.array == 1).all() and (ids.array == 1).all()


def test_random_values_follow_the_seed_and_are_valid_indexes():
    one, same, other = (make_feeds([IDS], Feed("random", seed, 50), {})[0].array for seed in (1, 1, 2))
    assert (one == same).all() and (one != other).any() and set(one.ravel()) == {0, 1}


@pytest.mark.parametrize(
    ("inputs", "feed", "message"),
    [
        ([IMAGE], Feed(), "dimension 2 of image is open: give --shape image=1,3,N"),
        ([Variable("x")], Feed(), "does not declare the shape of x"),
        ([IDS], Feed(shapes={"id": [1]}), "no input id; it has: ids"),
        ([IDS], Feed(shapes={"ids": [1]}), "has 2 dimensions"),
        ([IDS], Feed(dtypes={"ids": "long long"}), "cannot make an input"),
        ([IDS], Feed("recorded"), "holds no inputs"),
        ([IDS], Feed("zeros"), "--feed takes ones"),
        ([IDS], Feed(__file__), "is no .npz"),
        ([IDS], Feed({"x": [[1, 2]]}), "no array for ids; it has: x"),
        ([IDS], Feed({"ids": [[0.5, 2]]}), "values are not"),
    ],
)
def test_a_feed_that_cannot_be_made(inputs, feed, message):
    with pytest.raises(UsageError, match=message):
        make_feeds(inputs, feed, {})


def test_a_huge_input_is_refused():
    with pytest.raises(RefusedError, match="elements"):
        make_feeds([IDS], Feed(batch_size=10**30), {})


def test_an_npz_is_cast_and_never_unpickled(tmp_path):
    np.savez(tmp_path / "unnamed.npz", np.full((1, 3, 2), 0.5), np.array([[3.0, 4.0]]))
    image, ids = make_feeds([IMAGE, IDS], Feed(tmp_path / "unnamed.npz"), {})
    assert (image.array.dtype, ids.array.dtype, ids.array.tolist()) == ("float16", "int64", [[3, 4]])
    np.savez(tmp_path / "objects.npz", ids=np.array([{}]))
    with pytest.raises(UsageError, match="plain arrays"):
        make_feeds([IDS], Feed(tmp_path / "objects.npz"), {})


def test_sequences():
    feeds = Feed(), Feed(batch_size=2, shapes={"words": [5, 1]}), Feed({"words": [[1], [2], [3]], "words.lod": [1, 2]})
    assert [make_feeds([WORDS], feed, {})[0].lod for feed in feeds] == [[[1]], [[3, 2]], [[1, 2]]]


@pytest.mark.parametrize("typed", ["x=1,3,8", "x=1x3x8", "x=[1, 3, 8]", "x = (1, 3, 8)"])
def test_shapes_as_people_type_them(typed):
    assert FeedOptions(shape=(typed,)).feed(None).shapes == {"x": [1, 3, 8]}


def test_statistics_count_nans_and_leave_them_out():
    found = value([60000, math.nan, 60000, -3], "float16").statistics()
    assert [found[key] for key in ("sum", "min", "max", "mean", "nan_count")] == [119997, -3, 60000, 39999, 1]
    assert value([]).statistics()["min"] is None
    assert value([True, True, False], "bool").statistics()["sum"] == 2


@pytest.mark.parametrize(
    ("one", "other", "error", "agrees"),
    [
        (value([math.nan, math.inf, 1]), value([math.nan, math.inf, 1]), 0, True),
        (value([1024, 0]), value([1024, 0.0625]), 0.0625, True),
        (value([math.inf, 1]), value([math.inf, 1.5]), 0.5, False),
        (value([1, 2]), value([1, math.nan]), math.inf, False),
        (value([1, 1]), value([1, 1, 1]), math.inf, False),
        (value(3), value([3]), 0, True),
        (value([10**6], "int64"), value([10**6 + 1], "int64"), 1, False),
        (value([1], "uint8"), value([3], "uint8"), 2, False),
    ],
)
def test_comparing(one, other, error, agrees):
    found = compare(one, other)
    assert (found.max_error, found.agrees) == (error, agrees)


@pytest.mark.parametrize("as_text", [False, True])
def test_saved_values_stay_in_their_folder_and_apart(tmp_path, as_text):
    names = ["../up", "/abs", "a/b", "a_b", "A_B", "%9", "", "..", "x" * 999, "x" * 998]
    values = [value([[place / 3, 1]], name=name) for place, name in enumerate(names)]
    save_values(values, tmp_path / "out", as_text)
    files = json.loads((tmp_path / "out/index.json").read_text())
    assert {path.parent for path in tmp_path.rglob("*") if path.is_file()} == {tmp_path / "out"}
    assert len({file.lower() for file in files.values()}) == len(names)
    for each in values:
        file = tmp_path / "out" / files[each.name]
        assert ((np.loadtxt(file, "float32") if as_text else np.load(file)) == each.array).all()
