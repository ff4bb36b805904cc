"""The real libraries of ExecuTorch and torch, packed as an app's, and the probes of `runtime dump`."""

import subprocess
import zipfile
from pathlib import Path

import pytest
from checking import FIXTURES
from modelindex.checks.runtimes import resolve_runtime
from modelindex.checks.runtimes.apps import packed_runtimes
from modelindex.crawler.ad_hoc import connect_paths
from modelindex.frameworks.dump import describe

pytestmark = pytest.mark.frameworks
SITE = "import sysconfig; print(sysconfig.get_path('purelib'))"


def packed(python, pattern, model, folder):
    site = Path(subprocess.check_output([python, "-c", SITE], text=True).strip())
    with zipfile.ZipFile(folder / "app.apk", "w") as archive:
        archive.write(next(site.glob(pattern)), "lib/x86_64/libapp.so")
        archive.write(FIXTURES / model, f"assets/{model}")
    with connect_paths(folder / "app.apk") as connection:
        (runtime,) = packed_runtimes(connection)
    return runtime


def test_executorchs_library_and_dump_agree_with_the_shipped_facts(runtime_python, tmp_path):
    dumped, shipped = describe(runtime_python, "executorch"), resolve_runtime("executorch==1.4").loaders[0].facts
    assert (dumped.features, dumped.xnnpack_nodes) == (shipped.features, shipped.xnnpack_nodes)
    runtime = packed(runtime_python, "executorch/*/pybindings/_portable_lib*.so", "executorch/lowered.pte", tmp_path)
    found = runtime.loaders[0].facts
    assert found.operators.keys() >= shipped.operators.keys()
    assert set(found.backends) >= set(shipped.backends)
    assert found.xnnpack_nodes == sorted(shipped.xnnpack_nodes)


def test_torchs_library_tells_its_release(framework_python, tmp_path):
    runtime = packed(framework_python, "torch/lib/libtorch_cpu.so", "torch/script.pt", tmp_path)
    assert runtime.name == "torch==2.10 in the app (x86_64)"
