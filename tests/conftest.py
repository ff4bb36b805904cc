import functools
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parent / "fixtures"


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
def sql():
    """The rows of a query on the test's warehouse."""

    def run(query, *parameters, **options):
        import modelindex

        with modelindex.connect(**options) as connection:
            return connection.execute(query, parameters).fetchall()

    return run


@pytest.fixture(scope="session")
def framework_python():
    python = os.environ.get("FRAMEWORK_PYTHON")
    if not python:
        pytest.fail("run `make test-frameworks`, or set FRAMEWORK_PYTHON to a Python that has the frameworks")
    return python


@pytest.fixture(scope="session")
def fresh_fixtures(framework_python, tmp_path_factory):
    """Has the real framework write a family's fixtures anew, from a seed that the committed ones did not use."""

    @functools.cache
    def write(family):
        folder, seed = tmp_path_factory.mktemp(family), os.environ.get("FIXTURE_SEED") or random.randrange(1, 10**6)
        print(f"FIXTURE_SEED={seed}")
        subprocess.run([framework_python, FIXTURES / f"make_{family}.py", folder, "--seed", str(seed)], check=True)
        return folder

    return write
