"""Fuzz `inspect` and the public readers from seeds of one family. Usage: decoders.py CORPUS [libFuzzer's options]

An `internal` error or any exception but modelindex's own is a finding, and so is a run past libFuzzer's limits.
"""

import contextlib
import importlib
import pkgutil
import re
import sys

import atheris

with atheris.instrument_imports(include=["modelindex"]):
    import modelindex.formats
    import modelindex.inspection.inspect

    for module in pkgutil.walk_packages(modelindex.formats.__path__, "modelindex.formats."):
        importlib.import_module(module.name)

READERS = {"etrecord": modelindex.read_etrecord, "paddle": modelindex.read_paddle_model}
DIRECTORY_CRC = re.compile(rb"(PK\x01\x02.{12}).{4}", re.DOTALL)


def try_input(data: bytes) -> None:
    # A CRC of zero is not checked, so mutated members reach their readers.
    data = DIRECTORY_CRC.sub(rb"\1\0\0\0\0", data)
    with contextlib.suppress(modelindex.ModelIndexError):
        model = modelindex.inspect(data)
        assert model.error_kind != "internal", model.error
        if reader := READERS.get((model.format or "").partition("_")[0]):
            reader(data)


atheris.Setup(sys.argv, try_input)
atheris.Fuzz()
