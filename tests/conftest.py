import ctypes
import functools
import os
import random
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from unittest import mock

import hypothesis
import pytest
from servers import Proxy, client_environment, seaweedfs

FIXTURES = Path(__file__).parent / "fixtures"

# A busy machine must not fail a test.
hypothesis.settings.register_profile("untimed", deadline=None, suppress_health_check=[hypothesis.HealthCheck.too_slow])
hypothesis.settings.load_profile("untimed")


@pytest.fixture(autouse=True)
def scratch_warehouse(tmp_path_factory, monkeypatch):
    """A test that names no warehouse gets one of its own, outside its `tmp_path`."""
    folder = tmp_path_factory.mktemp("warehouse")
    monkeypatch.setenv("MODELINDEX_WAREHOUSE", str(folder))
    return folder


@pytest.fixture
def cli():
    """Runs `modelindex` as a user would, checks its exit code, and gives the finished process."""

    def run(*args, exit=0, **options):
        command = [sys.executable, "-P", "-m", "modelindex", *map(str, args)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
        assert done.returncode == exit, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run


@pytest.fixture
def place(tmp_path):
    """Copies a torch fixture, or writes bytes, to a name below `tmp_path`."""

    def write(name, content="state_dict.pt"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else (FIXTURES / "torch" / content).read_bytes())
        return path

    return write


@pytest.fixture
def bound_by_permissions():
    """Options for `cli` under which file modes hold, even where the tests run as root."""

    def give_up_overriding():
        drop_capability, override, read_and_search = 24, 1, 2
        for capability in (override, read_and_search):
            ctypes.CDLL(None).prctl(drop_capability, capability, 0, 0, 0)

    return {"preexec_fn": give_up_overriding} if os.geteuid() == 0 else {}


@pytest.fixture
def in_own_mounts(tmp_path):
    """Runs a shell script in `tmp_path` that may mount small disks of its own, which vanish with it."""
    unshare = ["unshare", "--map-root-user", "--mount"]
    probe = [*unshare, "mount", "-t", "tmpfs", "none", tmp_path]
    if not shutil.which("unshare") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("this system gives no mount namespace")

    def run(script):
        prelude = f'set -e; modelindex() {{ "{sys.executable}" -P -m modelindex "$@"; }}\n'
        done = subprocess.run([*unshare, "sh", "-c", prelude + script], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done

    return run


@pytest.fixture
def sql():
    """The rows of a query on the test's warehouse."""

    def run(query, *parameters, **options):
        import modelindex

        with modelindex.connect(**options) as connection:
            return connection.execute(query, parameters).fetchall()

    return run


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    weed = os.environ.get("WEED") or pytest.fail("run `make test-services`, or set WEED to seaweedfs's program")
    with seaweedfs(weed, tmp_path_factory.mktemp("seaweedfs")) as server:
        yield server


@pytest.fixture
def proxy(s3):
    with closing(Proxy(s3.port)) as proxy, mock.patch.dict(os.environ, client_environment(proxy.url), clear=True):
        yield proxy


def python_named_by(variable, packages):
    python = os.environ.get(variable)
    if not python:
        pytest.fail(f"run `make test-frameworks`, or set {variable} to a Python that has {packages}")
    return python


@pytest.fixture(scope="session")
def framework_python():
    return python_named_by("FRAMEWORK_PYTHON", "the frameworks")


@pytest.fixture(scope="session")
def runtime_python():
    return python_named_by("RUNTIME_PYTHON", "torch 2.13 and executorch")


@pytest.fixture(scope="session")
def fresh_fixtures(framework_python, tmp_path_factory):
    """Has the real framework write a family's fixtures anew, from a seed that the committed ones did not use."""

    @functools.cache
    def generate(family):
        folder, seed = tmp_path_factory.mktemp(family), os.environ.get("FIXTURE_SEED") or random.randrange(1, 10**6)
        command = [framework_python, FIXTURES / f"make_{family}.py", folder, "--seed", str(seed)]
        return folder, seed, subprocess.run(command).returncode

    def write(family):
        folder, seed, exit = generate(family)
        print(f"FIXTURE_SEED={seed}")
        assert exit == 0, f"make_{family}.py failed: the first test that needed it shows why"
        return folder

    return write


@pytest.fixture
def runnable(fresh_fixtures, framework_python, monkeypatch):
    """Fresh models to run, in the Python that has the frameworks."""
    monkeypatch.setenv("MODELINDEX_PYTHON", framework_python)
    return fresh_fixtures("runnable")


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
