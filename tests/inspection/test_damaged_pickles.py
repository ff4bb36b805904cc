"""`read_pickle` and `show-pickle` agree with `inspect` on what is damaged."""

import gzip
import pickle
import shutil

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


def test_a_companion_is_as_damaged_for_its_program_as_it_is_alone(tmp_path):
    folder = shutil.copytree(FIXTURES / "paddle/training", tmp_path / "m")
    (params,), program = folder.glob("*.pdparams"), next(folder.glob("*.pdparams")).with_suffix(".pdmodel")
    assert modelindex.inspect(program).status == "ok"
    params.write_bytes(params.read_bytes() + PLAIN[:-9])
    assert modelindex.inspect(params).status == modelindex.inspect(program).status == "damaged"
