"""The child process: its limits, its environment, and what becomes of its failures."""

import json
import os
import sys
import time
import venv
from pathlib import Path

import pytest
from checking import FIXTURES
from modelindex import Environment, FrameworkError, UsageError
from modelindex.frameworks.process.launcher import Child, CrashError, LimitError
from modelindex.frameworks.process.messages import cause_of, logged_causes


@pytest.fixture
def run(tmp_path):
    """Runs statements in a child, with the argument `out`."""

    def run(statements, **limits):
        script = tmp_path / "script.py"
        script.write_text(f"import ctypes, json, os, subprocess, sys, time\ndef main(out=sys.argv[1]): {statements}")
        with Child(Environment(sys.executable, **limits)) as child:
            child.call("run_script", arguments=[str(script), str(tmp_path / "out")])

    return run


def test_the_child_gets_no_secrets_and_a_folder_that_goes_with_it(run, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    monkeypatch.setenv("HTTPS_PROXY", "secret")
    run("print('noise'); open('a', 'w'); json.dump([dict(os.environ), os.getcwd(), sys.stdin.read()], open(out, 'w'))")
    environment, folder, stdin = json.loads((tmp_path / "out").read_text())
    assert "secret" not in environment.values()
    assert (environment["HOME"], environment["CUDA_VISIBLE_DEVICES"], stdin) == (folder, "", "")
    assert not Path(folder).exists()


def test_a_crash_is_a_message(run):
    with pytest.raises(CrashError, match=r"crashed \(Segmentation fault"):
        run("ctypes.string_at(0)")


def test_an_exception_is_a_message_without_paths(run):
    with pytest.raises(FrameworkError, match=r"^FileNotFoundError: .* 'model.bin'$"):
        run("open('/home/some one/absent/model.bin')")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce it")
def test_memory_is_limited(run):
    run("bytearray(100 << 20)", memory=0.5)
    with pytest.raises(LimitError, match=r"more than 0\.5 GiB"):
        run("bytearray(1 << 30)", memory=0.5)


def test_time_is_limited_for_what_the_child_started_too(run, tmp_path):
    os.mkfifo(tmp_path / "out")
    with os.fdopen(os.open(tmp_path / "out", os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as pipe:
        with pytest.raises(LimitError, match="more than 10 seconds"):
            run("subprocess.run('echo started; sleep 600', shell=True, stdout=open(out, 'w'))", timeout=10)
        assert pipe.read(100) == b"started\n"
        deadline = time.monotonic() + 60
        while pipe.read(1) is None:  # until no process holds the other end
            assert time.monotonic() < deadline
            time.sleep(0.01)


@pytest.mark.parametrize(("python", "message"), [("/absent/python", "cannot run"), ("true", "no working Python")])
def test_what_is_no_python(python, message):
    with pytest.raises(UsageError, match=message):
        Child(Environment(python))


@pytest.mark.parametrize(
    ("model", "package"),
    [("torch/lite.ptl", "torch"), ("executorch/portable.pte", "executorch"), ("paddle/cnn", "paddlepaddle setuptools")],
)
def test_a_missing_framework_gets_its_install_command(cli, tmp_path, model, package):
    venv.create(tmp_path / "bare", symlinks=True)
    done = cli("probe", FIXTURES / model, "--python", "bare", exit=2, cwd=tmp_path)
    assert f"`{tmp_path}/bare/bin/python -m pip install {package}`" in done.stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "The following operation failed in the TorchScript interpreter.\nTraceback of TorchScript (most recent call"
            ' last):\n  File "/home/a/net.py", line 3, in forward\n    key = SECRET\nRuntimeError: shapes differ\n',
            "shapes differ",
        ),
        (
            'In user code:\n\n    File "/home/a/train.py", line 9\n      run()\n\n    NotFoundError: No kernel.\n'
            "      [Hint: none.] (at /paddle/phi/kernel.cc:12)\n      [operator < gru > error]",
            "No kernel. [Hint: none.] [operator < gru > error]",
        ),
        ("bad file\nException raised from load at /src/import.cpp:3\nframe #0: c10::Error", "bad file"),
        ("Unknown builtin op: aten::new.\nHere are some suggestions:\n\taten::now", "Unknown builtin op: aten::new."),
        ('Expected 1 argument. \n:\n  File "code/a.py", line 3', "Expected 1 argument."),
        ("/opt/env/lib/_lib.so: undefined symbol", "_lib.so: undefined symbol"),
        ("Serialized version 7 does not match; see tower/fc and 1/2", None),
    ],
)
def test_a_message_keeps_the_cause_alone(text, cause):
    assert cause_of(text) == (cause or text)


def test_the_executorch_log_gives_the_cause():
    log = "noise\n[operator_registry.cpp:278] 0,\n" + "[method.cpp:819] Missing operator: [0] aten::digamma.out\n" * 2
    assert logged_causes(log) == "Missing operator: [0] aten::digamma.out"
