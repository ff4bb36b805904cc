"""What numpy unpickles: which of the names that its releases write it has, and how it rebuilds a random generator."""

import importlib
from typing import Any, Callable, Dict

IN_CORE = """_internal _methods _multiarray_umath defchararray fromnumeric function_base getlimits memmap multiarray
numeric numerictypes records shape_base umath"""
MODULES = """char dtypes lib._function_base_impl lib._nanfunctions_impl lib._polynomial_impl lib.function_base
lib.nanfunctions lib.polynomial random._bit_generator random.bit_generator random.generator random.mt19937
random.pcg64 rec strings"""
NAMES = """bool long random.__RandomState_ctor random.bit_generator.__pyx_unpickle_SeedSequence
_core._internal._convert_to_stringdtype_kwargs"""


def works(function: Callable[..., object], *arguments: object) -> bool:
    try:
        function(*arguments)
    except Exception:
        return False
    return True


def find(name: str) -> object:
    module, _, attribute = name.rpartition(".")
    return getattr(importlib.import_module(module), attribute)


def describe() -> Dict[str, Any]:
    numpy = importlib.import_module("numpy")
    cores = ["core", "_core", *(core + "." + name for core in ("core", "_core") for name in IN_CORE.split())]
    absent = [name + "." for name in cores + MODULES.split() if not works(importlib.import_module, "numpy." + name)]
    absent += [name for name in NAMES.split() if not works(find, "numpy." + name)]

    def constructor(name: str) -> Any:
        return find("numpy.random._pickle.__" + name + "_ctor")

    features = {
        "bit_generator_class": works(lambda: constructor("bit_generator")(numpy.random.MT19937)),
        "bit_generator_argument": works(lambda: constructor("randomstate")("MT19937", constructor("bit_generator"))),
    }
    return {"release": numpy.__version__, "imports": {"numpy." + name: False for name in absent}, "features": features}


DESCRIBE = {"numpy": ("numpy", describe)}
