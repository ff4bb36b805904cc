"""The baseline: torch zips indexed with the standard library, a process per core and pyarrow. Usage: FLEET OUT

It lists tensors, imports and the bytecode version, and checks nothing.
"""

import io
import os
import pickle
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import pyarrow as pa
import pyarrow.parquet as pq


class Anything(dict[Any, Any]):
    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        self[""] = state


def tensor(storage: tuple[Any, ...], _offset: int, shape: tuple[int, ...], *_: object) -> slice:
    """A slice is the cheapest object that nothing else in a pickle could be."""
    return slice(storage[1], shape)


class Reader(pickle.Unpickler):
    names: set[str]

    def find_class(self, module: str, name: str) -> Any:
        self.names.add(f"{module}.{name}")
        return name if name.endswith("Storage") else tensor if name.startswith("_rebuild_tensor") else Anything

    def persistent_load(self, pid: object) -> object:
        return pid


def tensors(value: object, name: str) -> Iterator[tuple[str, slice]]:
    for key, item in value.items() if isinstance(value, dict) else ():
        if type(item) is slice:
            yield name + key, item
        else:
            yield from tensors(item, f"{name}{key}.")


def index(task: tuple[str, list[str]]) -> None:
    out, paths = task
    rows: dict[str, list[tuple[object, ...]]] = {"models": [], "tensors": [], "imports": []}
    for path in paths:
        with open(path, "rb") as file:  # noqa: PTH123
            if file.read(2) != b"PK":
                continue
            archive, names, values = ZipFile(file), set[str](), {}
            for member in archive.namelist():
                if member.endswith(".pkl") and member.count("/") == 1:
                    reader = Reader(io.BufferedReader(io.BytesIO(archive.read(member)), 65536))
                    reader.names = names
                    values[member.partition("/")[2]] = reader.load()
        rows["models"].append((path, values.get("bytecode.pkl", [None])[0]))
        rows["tensors"] += [(path, name, found.start, found.stop) for name, found in tensors(values["data.pkl"], "")]
        rows["imports"] += [(path, name) for name in names]
    for table, found in rows.items():
        columns = {str(number): column for number, column in enumerate(zip(*found, strict=True))}
        pq.write_table(pa.table(columns), f"{out}-{table}.parquet")


if __name__ == "__main__":
    fleet, folder = sys.argv[1:]
    Path(folder).mkdir(parents=True, exist_ok=True)
    files = [f"{parent}/{name}" for parent, _, names in os.walk(fleet) for name in names]
    with ProcessPoolExecutor() as pool:
        list(pool.map(index, [(f"{folder}/{at}", files[at : at + 1000]) for at in range(0, len(files), 1000)]))
