"""A crawl keeps to its limits on memory and open files, whatever one file holds."""

import os
import resource
import shutil
import subprocess
import sys

import pytest
from fleets import FIXTURES
from modelindex import UnreadableError
from modelindex._native import Source

MIB = 1 << 20


def limited(limit, to):
    return lambda: resource.setrlimit(limit, (to, to))


def plain_data(rows):
    """A list of small dicts, as `pickle.dump` writes predictions."""
    return b"\x80\x04]" + (b"(" + b"}\x94(\x8c\x02idK\x01\x8c\x01p]\x94K\x02au" * 1000 + b"e") * (rows // 1000) + b"."


def peak_memory(*arguments):
    with subprocess.Popen([sys.executable, "-m", "modelindex", *map(str, arguments)], stdout=subprocess.DEVNULL) as run:
        _, status, usage = os.wait4(run.pid, 0)
    assert status == 0
    return usage.ru_maxrss << 10


def test_a_pickle_too_large_for_the_limit_costs_one_file_until_there_is_room(tmp_path, place, cli, sql):
    place("models/large.pkl", plain_data(2_000_000)), place("models/medium.pkl", plain_data(500_000))
    shutil.copy(FIXTURES / "executorch/conv.pte", place("models/m.pt").parent)
    limit = limited(resource.RLIMIT_DATA, 1060 * MIB)  # an allocator that reserved 1 GiB would leave too little
    assert "Traceback" not in cli("crawl", tmp_path / "models", "--jobs", "16", preexec_fn=limit).stderr
    failed = "SELECT parse_filename(path), error_kind FROM artifacts WHERE status <> 'ok'"
    assert sql(failed) == [("large.pkl", "out-of-memory")]
    cli("crawl", tmp_path / "models")
    assert sql(failed) == []


def test_a_worker_fits_in_the_smallest_share(place, cli):
    program = place("m.pte", (FIXTURES / "executorch/conv.pte").read_bytes())
    assert "Traceback" not in cli("crawl", program, "--jobs", "1000").stderr


def test_memory_does_not_grow_with_jobs(tmp_path, place):
    first = place("models/0.pkl", plain_data(1_000_000))
    for number in range(1, 6):
        os.link(first, first.with_stem(str(number)))
    one, six = (peak_memory("crawl", first.parent, "--jobs", jobs, "-w", tmp_path / f"w{jobs}") for jobs in (1, 6))
    assert six < 2 * one


def test_more_sources_than_descriptors(place):
    paths = [place(f"variables/{number}", b"%d" % number) for number in range(1100)]
    script = "import sys\nfrom modelindex._native import Source\n"
    script += "print(sum(int(source.read()) for source in list(map(Source.open, sys.argv[1:]))))"
    command = [sys.executable, "-c", script, *paths]
    assert int(subprocess.check_output(command, preexec_fn=limited(resource.RLIMIT_NOFILE, 256))) == sum(range(1100))


def test_a_source_without_a_descriptor_notices_a_new_file_under_its_name(place):
    path = place("variable", b"old")
    sources = [Source.open(str(path)) for _ in range(200)]
    place("other", b"newer").replace(path)
    assert sources[0].read() == b"old"
    with pytest.raises(UnreadableError, match="changed while it was read"):
        sources[-1].read()
