"""What is known of a runtime. None is unknown, and nothing is refused on an unknown."""

import re
from collections.abc import Iterable
from functools import cached_property

from msgspec import Struct

from modelindex import formats
from modelindex.checks.runtimes.load_calls import LoadCall

Framework = str
LoaderName = str

DUMP_VERSION = 1
ANY_ARGUMENTS = "..."
FRAMEWORKS = {name: name.removesuffix("-lite") for row in formats.FORMATS.values() for name in row.loaders}
"""The loaders that the format table names, each with the framework whose facts it goes by."""
LITE_FORMATS = ("torch_lite", "torch_lite_flatbuffer")
FORMATS = {name: formats.loaded_by(name) for name in FRAMEWORKS}
_ALWAYS_LINKED = re.compile(
    r"executorch_prim::.*|aten::(sym_.*|_local_scalar_dense)"
    r"|prim::(TupleIndex|NumToTensor\.Scalar|RaiseException|device|dtype|Uninitialized|is_cuda|unchecked_cast)"
    r"|aten::(Bool\.Tensor|format|__not__|__is__|__isnot__|dim|__getitem__\.Dict_str)"
)
"""The primitives that are part of ExecuTorch's and the lite interpreter's core, whatever a build selects."""


def without_overload(operator: str) -> str:
    return operator.partition(".")[0]


def series_of(release: str) -> str:
    """`1.10` for `1.10.2+cpu`."""
    return ".".join(re.split(r"\D", release)[:2])


class Facts(Struct, kw_only=True, omit_defaults=True, dict=True):
    """One installed framework, as `frameworks/describe_runtime.py` finds it."""

    framework: Framework
    release: str | None = None
    versions: dict[str, tuple[int, int]] = {}
    """The lowest and highest `archive`, `bytecode` and `export_schema` that load."""
    features: dict[str, bool] = {}
    operators: dict[str, str] | None = None
    """Each operator's argument names, parted by spaces."""
    classes: list[str] | None = None
    backends: list[str] | None = None
    xnnpack_nodes: list[str] | None = None
    globals: list[str] | None = None
    imports: dict[str, bool] | None = None
    """Whether a pickle can import a name, or anything from a module, which ends in a dot."""
    safe_globals: list[str] | None = None
    opcodes: str | None = None
    """With `safe_globals`, what torch's restricted unpickler takes. In hex."""
    devices: list[str] | None = None

    @cached_property
    def overloads(self) -> dict[str, list[str]]:
        """The argument names of every overload, by the name that they share."""
        found: dict[str, list[str]] = {}
        for operator, arguments in (self.operators or {}).items():
            found.setdefault(without_overload(operator), []).append(arguments)
        return found

    @cached_property
    def global_names(self) -> frozenset[str]:
        return frozenset(self.globals or ())


class Dump(Struct):
    """The file that `modelindex runtime dump` writes."""

    modelindex_runtime: int
    frameworks: list[Facts]
    loaders: list[LoaderName] = []
    """Empty for all that the frameworks have."""


class Selection(Struct, frozen=True):
    """The operators and classes that a selective build keeps."""

    operators: frozenset[str]
    families: frozenset[str] = frozenset()
    """Names that are kept with all their overloads."""
    classes: frozenset[str] | None = None
    by_dtype: bool = False
    """Whether its kernels are kept for some dtypes only."""

    def keeps(self, operator: str) -> bool:
        selected = operator in self.operators or without_overload(operator) in self.families
        return selected or _ALWAYS_LINKED.fullmatch(operator) is not None


class Loader(Struct):
    """One way to load models, and the formats that it is asked about."""

    name: LoaderName
    facts: Facts
    formats: tuple[str, ...]
    selection: Selection | None = None
    call: LoadCall = LoadCall()
    is_packed: bool = False
    """Read from an app's libraries, which do not show what else the app registers."""


class Runtime(Struct):
    """A release, or a whole environment with a loader for each of its frameworks."""

    name: str
    loaders: list[Loader]
    paths: list[str] = []
    """The only models that it is asked about. Empty for all."""


def loaders_of(frameworks: Iterable[Facts], names: Iterable[LoaderName]) -> list[Loader]:
    """Where torch comes with both loaders, lite models go to the lite one and the rest to the full one."""
    by_framework = {facts.framework: facts for facts in frameworks}
    loaders = {name: Loader(name, by_framework[FRAMEWORKS[name]], FORMATS[name]) for name in names}
    if "torch" in loaders and "torch-lite" in loaders:
        loaders["torch"].formats = tuple(name for name in FORMATS["torch"] if name not in LITE_FORMATS)
        loaders["torch-lite"].formats = LITE_FORMATS
    return list(loaders.values())


def loader_names(*frameworks: Facts) -> list[LoaderName]:
    """torch has had a lite loader since 1.6."""
    return [
        name
        for facts in frameworks
        for name, framework in FRAMEWORKS.items()
        if framework == facts.framework and (name != "torch-lite" or "bytecode" in facts.versions)
    ]
