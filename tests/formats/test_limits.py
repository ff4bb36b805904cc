"""Input past a limit is refused, under a cap on memory and time. What is merely large is read."""

import pickle
import resource
import struct
import zipfile

import numpy as np
import pytest


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


@pytest.fixture
def capped(cli):
    return lambda *args, **options: cli(*args, preexec_fn=cap, **options)


def doubling(leaf, times=40):
    for _ in range(times):
        leaf = [leaf, leaf]
    return pickle.dumps(leaf)


def test_billions_of_tensor_paths_are_refused_and_printed_once(place, capped):
    path = place("paths.pkl", doubling(np.ones(1)))
    assert "refused: it names more than 1000000 tensors" in capped("inspect", path, exit=1).stdout
    for format in ("table", "json"):
        assert len(capped("show-pickle", path, "--format", format).stdout) < 100_000


def test_billions_of_paths_to_no_tensor_cost_nothing(place, capped):
    assert "0 tensors" in capped("inspect", place("paths.pkl", doubling("text"))).stdout


def test_a_wide_shared_list_is_refused(place, capped):
    wide = [np.ones(1), *range(200_000)]
    assert "too many paths" in capped("inspect", place("wide.pkl", pickle.dumps([wide] * 200_000)), exit=1).stdout


def test_deep_nesting_is_indexed_but_not_shown(place, capped):
    path = place("deep.pkl", b"\x80\x02" + b"]" * 1_000_000 + b"a" * 999_999 + b".")
    assert "ok" in capped("inspect", path).stdout
    assert "nested more than 400 deep" in capped("show-pickle", path, exit=2).stderr
    just_within = place("within.pkl", b"\x80\x02" + b"]" * 399 + b"a" * 398 + b".")
    assert capped("show-pickle", just_within).stdout.count("[") == 399


def test_a_key_that_would_take_forever_to_hash_is_refused(place, capped):
    path = place("key.pkl", b"\x80\x02}K\x00" + b"2\x86" * 60 + b"Ns.")
    assert "keys are too large" in capped("show-pickle", path, exit=2).stderr


def test_a_pickle_of_too_many_values_is_refused(tmp_path, capped):
    with zipfile.ZipFile(path := tmp_path / "many.pt", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("many/data.pkl", b"\x80\x02" + b"]" * 40_000_000 + b".")
        archive.writestr("many/version", "3")
    assert "refused: data.pkl: the pickle's values need more than 512 MiB" in capped("inspect", path, exit=1).stdout


@pytest.mark.parametrize("opcode", [b"\x8e", b"\x8d", b"\x95"])
def test_a_length_that_the_file_cannot_hold_allocates_nothing(place, capped, opcode):
    path = place("long.pkl", b"\x80\x04" + opcode + struct.pack("<Q", 1 << 62))
    assert "truncated" in capped("inspect", path, exit=1).stdout
