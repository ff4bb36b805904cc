"""Whatever `pickletools` and Python's unpickler both take, the scanner must take too, with equal length and imports.

Usage: against_pickletools.py CORPUS [libFuzzer's options]
"""

import io
import pickle
import pickletools
import sys
import warnings

import atheris
import modelindex.formats.scan
from modelindex._native import Source

PREFIX = b"\x80\x04"
# The scanner reads names of up to 1,024 bytes and has no registry of extensions. Frames only steer buffering.
LONGEST = 1024
LEFT_OUT = {"EXT1", "EXT2", "EXT4", "FRAME"}


class Anything:
    """Takes every call, item and state, so that the unpickler runs nothing and judges only the opcodes."""

    def __new__(cls, *args, **kwargs):
        return super().__new__(cls)

    def __init__(self, *args, **kwargs):
        pass

    __setstate__ = __setitem__ = append = extend = add = __init__

    def __call__(self, *args, **kwargs):
        return Anything()


class Recorder(pickle.Unpickler):
    def __init__(self, data):
        super().__init__(io.BytesIO(data))
        self.imports = set()

    def find_class(self, module, name):
        self.imports.add(f"{module}.{name}")
        return type("Global", (Anything,), {})

    def persistent_load(self, pid):
        return Anything()


def reference(data):
    """The length and the imports, or None if Python refuses the pickle."""
    try:
        opcodes = list(pickletools.genops(data))
        # The C unpickler sizes its memo by the largest index.
        if any(op.name in LEFT_OUT or ("PUT" in op.name and index > 1 << 16) for op, index, _ in opcodes):
            return None
        recorder = Recorder(data)
        recorder.load()
    except Exception:
        return None
    return opcodes[-1][2] + 1, recorder.imports


def try_input(data: bytes) -> None:
    data = PREFIX + data[:LONGEST]
    if b"NumpyArrayWrapper" in data or not (expected := reference(data)):
        return
    size, imports = expected
    model = modelindex.formats.scan.scan(Source(data[:size]), "any.pkl")
    assert model.pickles, f"not read: {model.error}"
    assert model.pickles[0].size_bytes == size
    if all(name.isprintable() and "\\" not in name for name in imports):
        assert {row.name for row in model.imports} >= imports


warnings.simplefilter("ignore")
for function in [
    pickletools._genops,
    *(value for name, value in vars(pickletools).items() if name.startswith("read_")),
]:
    atheris.instrument_func(function)
atheris.Setup(sys.argv, try_input)
atheris.Fuzz()
