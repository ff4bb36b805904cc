"""The baseline: the safetensors library lists names, dtypes and shapes on every core. Usage: FLEET"""

import os
import sys
from concurrent.futures import ProcessPoolExecutor

from safetensors import safe_open


def count_tensors(path: str) -> int:
    with safe_open(path, framework="numpy") as file:
        slices = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118
        return len([(name, it.get_dtype(), it.get_shape()) for name, it in slices.items()])


if __name__ == "__main__":
    files = (f"{parent}/{name}" for parent, _, names in os.walk(sys.argv[1]) for name in names)
    with ProcessPoolExecutor() as pool:
        print(sum(pool.map(count_tensors, [path for path in files if path.endswith(".safetensors")], chunksize=100)))
