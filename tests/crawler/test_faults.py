"""Whatever happens to a crawl, the warehouse is in its old state or its new one, and the next crawl cleans up."""

import os
import random
import signal
import subprocess
import sys
import time
from contextlib import suppress

import modelindex
import pytest
from modelindex.warehouse.store import Store

MODELS = 600
"""Enough that replacing them all has each crawl followed by a compaction."""
KILLS = int(os.environ.get("KILLS", "8"))
WRITERS = ("warehouse/writer.py", "transaction.py", "cleanup.py", "warehouse/folder.py")
STOP_IN_THE_DRAFT = """
import os, signal
from modelindex.cli import main
from modelindex.warehouse.transaction import Transaction

def write(*arguments, real=Transaction.write, is_first=iter([True])):
    real(*arguments)
    if next(is_first, False):
        os.kill(os.getpid(), signal.SIGSTOP)

Transaction.write = write
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
main()
"""


class Fleet:
    """Every model is of one format, and `change` makes them all the other."""

    def __init__(self, tmp_path, place):
        self.root = tmp_path / "models"
        self.sources = {"torch_lite": place("lite", "lite.ptl"), "torchscript": place("script", "script.pt")}
        self.format, self.model = "torch_lite", place("model", "lite.ptl")
        self.root.mkdir()
        for number in range(MODELS):
            (self.root / f"{number}.pt").symlink_to(self.model)
        modelindex.crawl(self.root)

    def change(self):
        (self.format,) = self.sources.keys() - {self.format}
        self.model.write_bytes(self.sources[self.format].read_bytes())

    def start_crawl(self, program=("-m", "modelindex")):
        command = [sys.executable, *program, "crawl", self.root]
        return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)

    def start_writing(self):
        """A crawl that has begun its draft and waits for SIGCONT, so that it cannot finish before the test acts."""
        crawl = self.start_crawl(("-c", STOP_IN_THE_DRAFT))
        assert os.WIFSTOPPED(os.waitpid(crawl.pid, os.WUNTRACED)[1])
        return crawl


@pytest.fixture
def fleet(tmp_path, place):
    return Fleet(tmp_path, place)


def drafts():
    return list(Store().backend.commits.glob("draft-*"))


def state():
    """The format that the warehouse has for all models, once every table is seen to agree on it."""
    with modelindex.connect() as connection:
        ((format, models, tensors),) = connection.sql(
            "SELECT format, count(*), sum(tensor_count) FROM artifacts GROUP BY ALL"
        ).fetchall()
        others = """SELECT (SELECT count(*) FROM files), (SELECT count(*) FROM tensors),
                    (SELECT count(*) FROM members WHERE name = 'bytecode.pkl'),
                    (SELECT arg_max(formats, crawl_id) FROM crawls)"""
        assert connection.sql(others).fetchall() == [
            (MODELS, tensors, MODELS * (format == "torch_lite"), {format: MODELS})
        ]
        assert models == MODELS
        return format


def test_a_killed_crawl_leaves_the_old_state_or_the_new(fleet):
    fleet.change()
    crawl = fleet.start_writing()
    crawl.send_signal(signal.SIGCONT)
    started = time.monotonic()
    crawl.communicate()
    duration, rng, moments = time.monotonic() - started, random.Random(1), {"before": 0, "compacting": 0, "after": 0}
    assert Store().manifest().history
    for _ in range(KILLS):
        old = state()
        fleet.change()
        crawl = fleet.start_writing()
        crawl.send_signal(signal.SIGCONT)
        time.sleep(rng.uniform(0, duration))
        crawl.kill()
        crawl.communicate()
        moments["before" if state() == old else "compacting" if Store().manifest().retired_rows else "after"] += 1
        modelindex.crawl(fleet.root)
        assert (state(), drafts()) == (fleet.format, [])
    print(moments)


def test_ctrl_c_is_quiet_and_leaves_no_draft(fleet):
    fleet.change()
    crawl = fleet.start_writing()
    crawl.send_signal(signal.SIGINT)
    crawl.send_signal(signal.SIGCONT)
    assert (crawl.communicate()[1].strip(), crawl.returncode) == ("", 130)
    assert (state(), drafts()) == ("torch_lite", [])


def test_ctrl_c_at_any_line_of_a_commit_leaves_no_draft(tmp_path, place):
    tried = set()

    def interrupt(frame, event, _):
        if not frame.f_code.co_filename.endswith(WRITERS) or frame.f_code.co_name[0] == "<":
            return None
        if event == "line" and (moment := (frame.f_code, frame.f_lineno)) not in tried:
            tried.add(moment)
            raise KeyboardInterrupt
        return interrupt

    finished, tracer = False, sys.gettrace()
    while not finished:
        place("a.pt")
        sys.settrace(interrupt)
        with suppress(KeyboardInterrupt):
            finished = modelindex.crawl(tmp_path, jobs=1)
        sys.settrace(tracer)
        assert drafts() == []
    assert len(tried) > 50


def test_of_two_crawls_at_once_one_commits_and_the_other_says_so(fleet):
    fleet.change()
    first = fleet.start_writing()
    second = fleet.start_crawl()
    assert "another crawl is writing" in second.communicate()[1]
    first.send_signal(signal.SIGCONT)
    first.communicate()
    assert (first.returncode, second.returncode, state()) == (0, 2, fleet.format)


def test_queries_see_whole_states_during_commits_and_compactions(fleet):
    for _ in range(3):
        old = state()
        fleet.change()
        crawl, seen = fleet.start_crawl(), [old]
        while crawl.poll() is None:
            seen.append(state())
        crawl.communicate()
        assert seen == sorted(seen, key=lambda format: format != old)
        assert state() == fleet.format


def test_a_read_only_warehouse_is_queried_but_not_written(fleet, cli, scratch_warehouse, bound_by_permissions):
    subprocess.run(["chmod", "-R", "a-w", scratch_warehouse], check=True)
    assert "cannot write to the warehouse" in cli("crawl", fleet.root, exit=2, **bound_by_permissions).stderr
    assert "torch_lite" in cli("query", "summary", **bound_by_permissions).stdout
    subprocess.run(["chmod", "-R", "u+w", scratch_warehouse], check=True)


@pytest.mark.parametrize("free_kib", [0, 40, 150])
def test_a_full_disk_costs_only_that_crawl(fleet, in_own_mounts, scratch_warehouse, free_kib):
    fleet.change()
    done = in_own_mounts(f"""
        mkdir disk; mount -t tmpfs -o size=8m none disk; cp -r {scratch_warehouse} disk/w
        head -c {free_kib}K /dev/zero > disk/room; cat /dev/zero > disk/filler || rm disk/room
        modelindex crawl models -w disk/w || echo "exit $?"
        modelindex query "SELECT DISTINCT format FROM artifacts" -w disk/w --format csv
        rm disk/filler; modelindex crawl models -w disk/w > /dev/null
        modelindex query "SELECT DISTINCT format FROM artifacts" -w disk/w --format csv; ls disk/w/commits
    """)
    assert "cannot write to the warehouse" in done.stderr
    assert "Traceback" not in done.stderr
    assert done.stdout.startswith("exit 2\nformat\ntorch_lite\nformat\ntorchscript\n")
    assert "draft" not in done.stdout
