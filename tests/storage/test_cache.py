"""The local copies of a bucket's parts."""

import os
import subprocess
import sys

import modelindex
import pytest
from modelindex.storage import cache


def get(copies, key):
    return copies.get(key, lambda path: path.write_text(key), lambda path: path.read_text() == key)


def test_it_is_bounded_and_takes_no_file_from_a_reader(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 4 * cache._LEAST_BYTES_A_FILE)
    reader, other = cache.Cache(tmp_path, 60), cache.Cache(tmp_path, 60)
    held = get(reader, "first")
    os.utime(held, (held.stat().st_mtime - 10,) * 2)
    for number in range(10):
        get(other, str(number))
    kept = {path.read_text() for path in tmp_path.glob("object-*")}
    assert (len(kept), "first" in kept, held.read_text()) == (4, False, "first")


def test_what_a_killed_process_held_is_deleted(tmp_path):
    script = "import os, pathlib, sys; from modelindex.storage import cache; cache.Cache(pathlib.Path(sys.argv[1]), 9)"
    subprocess.run([sys.executable, "-c", f"{script}; os._exit(0)", tmp_path], check=True)
    assert len(list(tmp_path.glob("process-*"))) == 1
    own = cache.Cache(tmp_path, 60).own
    assert list(tmp_path.glob("process-*")) == [own]


def test_a_folder_that_others_may_write_to_is_refused(tmp_path):
    tmp_path.chmod(0o777)
    with pytest.raises(modelindex.UsageError, match="MODELINDEX_CACHE"):
        cache.Cache(tmp_path, 60)
