"""`read_pickle` and `show-pickle` agree with `inspect` on what is damaged."""

import gzip
import pickle

import modelindex
import pytest
from fleets import FIXTURES

CHECKPOINT = (FIXTURES / "torch/state_dict.pt").read_bytes()
PLAIN = pickle.dumps({"weight": list(range(100))})


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("flipped.pt", CHECKPOINT.replace(b"weight", b"veight", 1), "bad-checksum"),
        ("legacy.pt", (FIXTURES / "torch/legacy.pth").read_bytes()[:-4], "truncated"),
        ("second.pkl", PLAIN + PLAIN[:-9], "truncated"),
        ("trailer.pkl.gz", gzip.compress(PLAIN)[:-8] + bytes(8), "corrupt"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_pickle_that_parses_in_a_damaged_file(place, cli, name, content, kind):
    path = place(name, content)
    assert modelindex.inspect(path).error_kind == kind
    with pytest.raises(modelindex.DamagedError) as raised:
        modelindex.read_pickle(path)
    assert raised.value.kind == kind
    shown = cli("show-pickle", path, exit=1)
    assert "eight" in shown.stdout
    assert str(raised.value) in shown.stderr
