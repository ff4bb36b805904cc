"""What scikit-learn and numpy users load with joblib or pickle."""

from __future__ import annotations

import importlib
import pickle
from pathlib import Path


class Pickle:
    def __init__(self, path: str, from_joblib: bool, **_: object) -> None:
        with Path(path).open("rb") as file:
            is_compressed = file.read(2).startswith((b"\x1f\x8b", b"x", b"BZ", b"\xfd7", b"]\0", b"\x04\x22", b"ZF"))
            file.seek(0)
            (importlib.import_module("joblib") if from_joblib or is_compressed else pickle).load(file)
