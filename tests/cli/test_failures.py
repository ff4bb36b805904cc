"""Exit code 1 means findings, so no failure may end with it."""

import os
import resource
import subprocess
import sys

import modelindex
import pytest
from checking import FIXTURES

MODEL = FIXTURES / "torch/lite.ptl"


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        ("bytes(1 << 60)", "error: out of memory"),
        ("import pyarrow; pyarrow.allocate_buffer(1 << 60)", "error: out of memory"),
        (
            "import duckdb; duckdb.execute(\"SET memory_limit = '1MB'; SELECT list(range) FROM range(9999999)\")",
            "error: out of memory",
        ),
        ("1 / 0", "ZeroDivisionError"),
        ("raise EOFError", "failed unexpectedly"),
        ("raise BaseException('a panic')", "a panic"),
        ("import os; os.abort()", ""),
        ("import ctypes; ctypes.CDLL(None).exit(1)", ""),
    ],
)
def test_a_failure_exits_2(failure, message):
    program = f"import modelindex.cli\ndef fail(*_, **__): {failure}\nmodelindex.check = fail\nmodelindex.cli.main()"
    done = subprocess.run([sys.executable, "-P", "-c", program, "check"], capture_output=True, text=True)
    assert done.returncode == 2 and message in done.stderr


@pytest.mark.parametrize("mebibytes", [24, 48, 96, 192])
def test_under_a_memory_limit_a_check_passes_or_exits_2(mebibytes):
    modelindex.crawl(MODEL)
    done = subprocess.run(
        [sys.executable, "-P", "-m", "modelindex", "check", "--fail-on", "error"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (mebibytes << 20,) * 2),
        capture_output=True,
        timeout=120,
    )
    assert done.returncode == 0 or (done.returncode == 2 and done.stderr), done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has CPU affinity")
def test_jobs_follow_cpu_affinity():
    program = "from modelindex.jobs import count_jobs; print(count_jobs(), count_jobs(3))"
    core = min(os.sched_getaffinity(0))
    output = subprocess.check_output(
        [sys.executable, "-c", program], preexec_fn=lambda: os.sched_setaffinity(0, [core])
    )
    assert output.split() == [b"1", b"3"]


INTERRUPTED = """
import os, signal, threading, time
def interrupt():
    while time.process_time() < 2:  # by then the slow SQL runs, however busy the machine is
        time.sleep(0.02)
    os.kill(os.getpid(), signal.SIGINT)
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
threading.Thread(target=interrupt, daemon=True).start()
from modelindex.cli import main
main()
"""


@pytest.mark.parametrize("command", ["check", "query"])
def test_ctrl_c_ends_slow_sql(tmp_path, command):
    modelindex.crawl(MODEL)
    slow = "SELECT max(hash(range))::VARCHAR AS path FROM range(10_000_000_000_000)"
    (tmp_path / "slow.sql").write_text(slow)
    (tmp_path / "modelindex.toml").write_text('rules = ["slow.sql"]')
    arguments = [sys.executable, "-c", INTERRUPTED, command, *[slow] * (command == "query")]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr.strip()) == (130, "")
