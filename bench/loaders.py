"""The baseline: the frameworks' own loaders, which run a file's code. Give it only the benchmark's files.

Usage: FILE... As JSON, it prints the CPU seconds of each file that loaded, without the first use of each loader.
"""

import json
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import torch  # first: Paddle may load an older C++ library than torch needs

# isort: split
import paddle
from executorch.devtools import parse_etrecord
from executorch.exir._serialize._program import deserialize_pte_binary


def load_paddle(path: str) -> object:
    with paddle.pir_utils.OldIrGuard():
        return paddle.static.load_inference_model(path.removesuffix(".pdmodel"), paddle.static.Executor("cpu"))


LOADERS = {
    ".etrecord": parse_etrecord,
    ".pte": lambda path: deserialize_pte_binary(Path(path).read_bytes()),
    ".pt2": torch.export.load,
    ".pdmodel": load_paddle,
}


def cpu_seconds() -> float:
    """ExecuTorch runs flatc."""
    return time.process_time() + os.times().children_user + os.times().children_system


if __name__ == "__main__":
    paddle.enable_static()
    costs: dict[str, list[float]] = {suffix: [] for suffix in LOADERS}
    for path in sys.argv[1:]:
        suffix, started = Path(path).suffix, cpu_seconds()
        with suppress(Exception):  # a loader refuses some files of other releases
            LOADERS[suffix](path)
            costs[suffix].append(cpu_seconds() - started)
    print(json.dumps({suffix: seconds[1:] for suffix, seconds in costs.items()}))
