"""The runtimes in an app's own native libraries, from the names that the crawl found in them."""

import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from msgspec.structs import replace

from modelindex.checks.runtimes.facts import ANY_ARGUMENTS, FORMATS, LITE_FORMATS, Facts, Loader, Runtime, series_of
from modelindex.checks.runtimes.releases import releases_of, runtimes_of
from modelindex.formats.tflite_codes import BUILTIN_OPERATORS

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

IN_THE_APP = " in the app "
_BUILDS = r"""
WITH libraries AS (
    SELECT regexp_replace(path, '!/[^!]*$', '') AS app, parse_filename(parse_dirpath(path)) AS abi,
        parse_filename(path) AS library, unnest(map_entries(settings), recursive := true)
    FROM files WHERE ends_with(path, '.so') AND settings IS NOT NULL
), builds AS (
    -- The libraries of one ABI make one runtime: kernels and backends may each have their own.
    SELECT app, abi, key, list(library ORDER BY library) AS libraries, string_agg(value, ' ' ORDER BY library) AS names
    FROM libraries GROUP BY app, abi, key
)
SELECT key[len('runtime:') + 1:], libraries, names, abi, list((path, format))
FROM builds
JOIN (SELECT regexp_replace(path, '!/[^!]*$', '') AS app, path, format FROM artifacts WHERE status = 'ok') USING (app)
GROUP BY ALL ORDER BY ALL"""
_WHOLE_BUILD = 0.9
"""The share of a torch release's operators that a library names, unless it is a selective build."""

Build = tuple[str, Loader] | None
"""What a runtime is called, and its loader. None if the names do not tell."""


def packed_runtimes(connection: "DuckDBPyConnection") -> list[Runtime]:
    """Each is asked only about the models of the apps that hold it. ABIs that are alike share one."""
    loaders: dict[str, Loader] = {}
    abis: dict[tuple[str, str], set[str]] = defaultdict(set)
    for framework, libraries, names, abi, models in connection.execute(_BUILDS).fetchall():
        if build := _READERS[framework](set(names.split()), libraries):
            name, loader = build
            loaders[name] = replace(loader, is_packed=True)
            for path in (path for path, format in models if format in loader.formats):
                abis[name, path].add(abi)
    runtimes: dict[str, Runtime] = {}
    for (name, path), found in abis.items():
        label = f"{name}{IN_THE_APP}({', '.join(sorted(found))})"
        runtimes.setdefault(label, Runtime(label, [loaders[name]], [])).paths.append(path)
    return list(runtimes.values())


def _executorch(names: set[str], libraries: list[str]) -> Build:
    kernels = sorted(name for name in names if "::" in name and not name.startswith(("std::", "executorch::")))
    if not any(name.startswith("executorch_prim::") for name in kernels):
        return None  # a backend or a wrapper, without the runtime itself
    backends = sorted(name for name in names if re.fullmatch(r"[A-Z][A-Za-z]+Backend", name))
    # A build that logs holds the names of XNNPACK's nodes, which narrow down its release.
    known = {node for facts in releases_of("executorch") for node in facts.xnnpack_nodes or ()}
    nodes = known & names
    alike = [
        it for it in releases_of("executorch") if _without_retired(it.xnnpack_nodes or ()) == _without_retired(nodes)
    ]
    features = set.intersection(*(set(it.features.items()) for it in alike)) if alike else set()
    facts = Facts(
        framework="executorch",
        operators=dict.fromkeys(kernels, ANY_ARGUMENTS),
        backends=backends,
        xnnpack_nodes=sorted({node for it in alike for node in it.xnnpack_nodes or ()}) or None,
        features=dict(features),
    )
    formats = ("executorch_pte", "executorch_bundled")
    return _unnumbered("executorch", [*kernels, *backends, *sorted(nodes)]), Loader("executorch", facts, formats)


def _without_retired(nodes: Iterable[str]) -> set[str]:
    return set(nodes) - {"XNNScaledDotProductAttention"}  # its name outlived its code


def _litert(names: set[str], libraries: list[str]) -> Build:
    """A library states no release, but names the builtin operators that its schema has."""
    ends = "\n".join(names) + "\n"
    builtins = [name for name in BUILTIN_OPERATORS.values() if f"{name}\n" in ends]
    if "FULLY_CONNECTED" not in builtins:
        return None
    facts = Facts(framework="litert", operators=dict.fromkeys(builtins, ANY_ARGUMENTS))
    return _unnumbered("litert", builtins), Loader("litert", facts, FORMATS["litert"])


def _onnxruntime(names: set[str], libraries: list[str]) -> Build:
    series = {series_of(name.removeprefix("VERS_")) for name in names}
    runtime = runtimes_of("onnxruntime").get(series.pop()) if len(series) == 1 else None
    return (runtime.name, runtime.loaders[0]) if runtime else None


def _torch(names: set[str], libraries: list[str]) -> Build:
    """Of the releases whose number is in the library, the one whose operators are most like its own."""
    loader = "torch-lite" if any("lite" in library for library in libraries) else "torch"
    operators, numbers = {name for name in names if "::" in name}, set(map(series_of, names))

    def candidates() -> Iterator[tuple[int, str]]:
        for series in numbers & runtimes_of(loader).keys():
            known = {
                name for name in runtimes_of(loader)[series].loaders[0].facts.overloads if name.startswith("aten::")
            }
            if len(known & operators) >= _WHOLE_BUILD * len(known):
                yield len(known ^ operators), series

    if (nearest := min(candidates(), default=None)) is None:
        return None
    runtime = runtimes_of(loader)[nearest[1]]
    formats = ("torchscript", *LITE_FORMATS)
    return runtime.name, replace(runtime.loaders[0], formats=tuple(it for it in FORMATS[loader] if it in formats))


def _unnumbered(framework: str, names: list[str]) -> str:
    return f"{framework} build {zlib.crc32(' '.join(names).encode()):08x}"


_READERS: dict[str, Callable[[set[str], list[str]], Build]] = {
    "executorch": _executorch,
    "litert": _litert,
    "onnxruntime": _onnxruntime,
    "torch": _torch,
}
