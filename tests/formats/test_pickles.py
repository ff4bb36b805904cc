"""The pickle machine against Python's own, and `show-pickle`."""

import collections
import json
import pickle
import subprocess
import sys
from pathlib import Path, PurePosixPath

import modelindex
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from modelindex._native import Pickles, Source
from modelindex.cli.show_pickle.tree import json_value, tree
from modelindex.reports.rows import to_json
from modelindex.stubs import Global, Object, Payload

TORCH = Path(__file__).parents[1] / "fixtures/torch"
PROTOCOLS = range(6)

atoms = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary(min_size=1)
keys = atoms | st.tuples(atoms, atoms)
values = st.recursive(
    atoms | st.text().map(lambda text: text * 300) | st.sets(keys),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(keys, inner),
)


@settings(derandomize=True, deadline=None, database=None)
@given(values, st.sampled_from(PROTOCOLS))
def test_values_equal_those_of_pythons_unpickler(value, protocol):
    assert modelindex.read_pickle(pickle.dumps([value], protocol)) == [value]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_cycles_and_sharing_survive(protocol):
    shared, cycle = [1], {"array": np.ones(2)}
    cycle["self"] = cycle
    data = pickle.dumps([shared, shared, cycle], protocol)
    first, second, again = modelindex.read_pickle(data)
    assert first is second
    assert again["self"] is again
    assert [tensor.name for tensor in modelindex.inspect(data).tensors] == ["2.array"]


def tensor_names(value, protocol):
    return [tensor.name for tensor in modelindex.inspect(pickle.dumps(value, protocol)).tensors]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_keys_of_any_plain_type_name_their_arrays(protocol):
    names = {
        (1, "a"): "(1, a)",
        (1, "b"): "(1, b)",
        b"raw": "raw",
        np.int16(-3): "-3",
        np.uint8(200): "200",
        np.str_("été"): "été",
        (np.int64(7), None): "(7, None)",
        PurePosixPath("train"): "PurePosixPath(train)",
        ((1,), 2): "<builtins.tuple>",
    }
    assert tensor_names({key: np.ones(1) for key in names}, protocol) == list(names.values())


class Holder:
    def __init__(self):
        self.weight = np.ones(2)


class MadeFromKeywords:
    def __getnewargs_ex__(self):
        return (), {"weight": np.ones(2)}


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_arrays_are_found_in_sets_and_under_masks(protocol):
    value = {"set": {Holder()}, "masked": np.ma.masked_less(np.arange(3.0), 1)}
    assert tensor_names(value, protocol) == ["set.0.weight", "masked"]


def test_arrays_are_found_in_frozen_sets_and_keyword_arguments():
    assert tensor_names([frozenset([Holder()]), MadeFromKeywords()], 4) == ["0.0.weight", "1.weight"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_arrays_give_their_values(protocol):
    arrays = [np.arange(6000, dtype=">i4").reshape(2, -1), np.asfortranarray(np.arange(6.0).reshape(2, 3))]
    for stub, array in zip(modelindex.read_pickle(pickle.dumps(arrays, protocol)), arrays, strict=True):
        np.testing.assert_array_equal(stub.numpy(), array)


def test_python_2_strings_need_not_be_utf8():
    assert modelindex.read_pickle(b"(lp1\nS'caf\\xe9'\np2\naU\x02\xc3\xa9aL5L\naI01\na.") == [r"caf\xe9", "é", 5, True]


def test_a_huge_value_is_stepped_over(tmp_path):
    size, path = 1 << 34, tmp_path / "huge.pkl"
    with path.open("wb") as file:
        file.write(b"\x80\x04\x8e" + size.to_bytes(8, "little"))
        file.seek(size, 1)
        file.write(b"cos\nsystem\n\x86.")
    payload, function = modelindex.read_pickle(path)
    assert isinstance(payload, Payload)
    assert (payload.data.size, function) == (size, Global("os", "system"))


def test_a_call_is_recorded_and_never_made(tmp_path, cli):
    trace = tmp_path / "trace"
    path = tmp_path / "call.pkl"
    path.write_bytes(f"cos\nmkdir\n(V{trace}\ntR.".encode())
    call = modelindex.read_pickle(path)
    assert isinstance(call, Object)
    assert (call.callable, call.args) == (Global("os", "mkdir"), (str(trace),))
    assert [row.name for row in modelindex.inspect(path).imports] == ["os.mkdir"]
    assert cli("show-pickle", path).stdout.startswith("os.mkdir(")
    assert not trace.exists()


def test_imports_before_a_break_and_in_later_pickles_are_listed():
    broken = modelindex.inspect(b"\x80\x02cos\nsystem\n(X\x02\x00\x00\x00lstR" + b"N0" * 8 + b"\xff")
    assert (broken.status, [row.name for row in broken.imports]) == ("damaged", ["os.system"])
    second = modelindex.inspect(pickle.dumps(1) + pickle.dumps(collections.deque()))
    assert [(row.member, row.name) for row in second.imports] == [("stream2", "collections.deque")]


@pytest.mark.parametrize(
    "odd",
    [b"\x8c\x01a(e", b"N(u", b"N(\x90", b"]NaK\x00Ns", b"K\x01Nb", b"L 1_0L\n", b"I+" + b"9" * 30 + b"\n", b"Np-0\n"],
)
def test_what_python_reads_past_hides_no_import(odd):
    data = b"\x80\x04" + odd + b"0ccollections\ndeque\n."
    assert pickle.loads(data) is collections.deque
    assert [row.name for row in modelindex.inspect(data).imports] == ["collections.deque"]


@pytest.mark.parametrize("text", [b"cat\ndog\n.", b"../src\n", b"(see above)\n", b"import sys; sys.path\n", b"}\n"])
def test_text_is_no_pickle(place, text):
    with pytest.raises(modelindex.FormatError):
        modelindex.inspect(place("paths.pth", text))


@pytest.mark.parametrize(
    "path", [path for path in sorted(TORCH.iterdir()) if path.suffix != ".json"], ids=lambda path: path.name
)
def test_every_fixture_can_be_shown(path):
    pickles = Pickles(Source(path.read_bytes()))
    assert pickles.names
    for name in pickles.names:
        value = pickles.load(name, verbatim=True)
        assert "".join(tree(value))
        json.loads(to_json(json_value(value)), parse_constant=pytest.fail)


def test_a_checkpoint_is_shown_with_a_tensor_on_each_line(cli):
    lines = cli("show-pickle", f"{TORCH}/state_dict.pt@*/data.pkl").stdout.splitlines()
    assert lines[0] == "collections.OrderedDict("
    shown = [line.split("'")[1] for line in lines if ": tensor(" in line]
    assert shown == [tensor.name for tensor in modelindex.inspect(TORCH / "state_dict.pt").tensors]


def test_every_stream_and_every_match_is_shown(cli):
    def members(target):
        return [row["member"] for row in json.loads(cli("show-pickle", target, "--format", "json").stdout)]

    assert members(TORCH / "legacy.pth") == ["magic", "protocol", "sys_info", "data", "storage_keys"]
    assert members(f"{TORCH}/lite.ptl@*[ae].pkl") == ["lite/data.pkl", "lite/bytecode.pkl"]
    assert "its pickles are lite/data.pkl" in cli("show-pickle", f"{TORCH}/lite.ptl@nope", exit=2).stderr


def test_depth_cuts_the_tree_and_a_path_may_hold_an_at_sign(cli, place):
    path = place("v@2/nested.pkl", pickle.dumps({"outer": {"inner": [1, 2]}}))
    assert cli("show-pickle", path, "--depth", 1).stdout == "{'outer': {... 1 item}}\n"
    assert cli("show-pickle", f"{path}@stream1").stdout == "{'outer': {'inner': [1, 2]}}\n"


def test_the_readers_import_no_table_library():
    script = "import sys, modelindex; modelindex.is_lite_module(sys.argv[1]);"
    script += "print({'duckdb', 'pyarrow', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script, TORCH / "lite.ptl"], text=True) == "set()\n"


def test_paddle_optimizer_state_beside_the_weights_is_no_parameter(place):
    state = {f"linear_0.w_0_{name}_0": np.ones(3) for name in ("moment1", "beta1_pow_acc", "velocity")}
    checkpoint = {"model": {"weight": np.ones(3), "wind_velocity": np.ones(2)}, "opt": state}
    model = modelindex.inspect(place("all.pdparams", pickle.dumps(checkpoint)))
    assert (model.tensor_count, model.parameter_count) == (5, 5)
