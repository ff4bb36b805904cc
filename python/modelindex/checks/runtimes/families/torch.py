"""torch's loaders, and the lite interpreter."""

from collections.abc import Iterator
from functools import partial

from modelindex.checks.runtimes.facts import Loader, without_overload
from modelindex.checks.runtimes.judge import (
    EXPORT_AGAIN,
    LOAD_LIBRARY,
    Feature,
    Gap,
    Judge,
    Need,
    condition,
    is_spared,
    judge_arguments,
    judge_feature,
    judge_operator,
    judge_version,
    missing_operator,
)
from modelindex.checks.runtimes.torch_load import judge_checkpoint, judge_cuda_code, judge_devices

LOADERS = ("torch", "torch-lite")
NEEDS = """
SELECT entry, loader, format, 'feature', unnest(CASE loader
    WHEN 'torch' THEN [
        CASE format
            WHEN 'torch_lite_flatbuffer' THEN 'flatbuffer'
            WHEN 'torch_package' THEN 'package'
            WHEN 'torch_export' THEN 'export'
        END,
        CASE file_layout
            WHEN 'model_json' THEN 'model_json'
            WHEN 'tensors_folder' THEN 'tensors_folder'
            WHEN 'pickled_weights' THEN 'export_archive'
            WHEN 'raw_weights' THEN 'export_raw_weights'
        END,
        CASE WHEN prepacked THEN 'prepacked' END,
        CASE WHEN NOT default_model THEN 'export_other_name' END,
        CASE WHEN source_code = 'stripped' THEN 'no_source_code' END
    ].list_concat(script_syntax)
    ELSE [
        CASE format WHEN 'torch_lite_flatbuffer' THEN 'flatbuffer' WHEN 'torchscript' THEN 'no_bytecode' END,
        CASE WHEN prepacked THEN 'prepacked' END,
        CASE WHEN debug_format = 'string_table' THEN 'debug_string_table' END
    ].list_concat(bytecode_types)
END), 0
FROM facts
UNION ALL
SELECT entry, loader, format, 'feature', 'enum_constant', 0 FROM pickled
WHERE loader = 'torch-lite' AND member = 'bytecode.pkl'
  AND starts_with(name, '__torch__.') AND NOT starts_with(name, '__torch__.torch.classes.')
  AND entry IN (SELECT entry FROM facts WHERE list_contains(script_syntax, 'Enum'))
UNION ALL
SELECT entry, loader, format, 'feature', 'object_constants', 0 FROM pickled
WHERE loader = 'torch' AND member = 'constants.pkl' AND starts_with(name, '__torch__.')
UNION ALL
SELECT entry, loader, format, 'version', 'archive', try_cast(format_version AS BIGINT) FROM models
WHERE format IN ('torchscript', 'torch_lite', 'torch_checkpoint', 'torch_package')
UNION ALL
SELECT entry, loader, format, 'version', 'bytecode', bytecode_version FROM models
WHERE loader = 'torch-lite' AND format = 'torch_lite'
UNION ALL
SELECT entry, loader, format, 'version', 'export_schema', try_cast(split_part(format_version, '.', 1) AS BIGINT)
FROM models WHERE format = 'torch_export'
UNION ALL
-- The full torch compiles a zip's source code, and never reads its bytecode.
SELECT entry, loader, format, 'call', unnest(string_split(script_calls, ' ')), 0 FROM facts WHERE loader = 'torch'
UNION ALL
SELECT entry, loader, format, 'operator', name, coalesce(arguments, 0) FROM called
WHERE delegate IS NULL AND (format = 'torch_lite_flatbuffer' OR format = 'torch_lite' AND loader = 'torch-lite')
UNION ALL
-- Other namespaces are registered by whatever Python has imported.
SELECT entry, loader, format, 'operator', 'aten::' || replace(name[6:], '.default', ''), coalesce(arguments, 0)
FROM called WHERE delegate IS NULL AND format = 'torch_export' AND starts_with(name, 'aten.')
UNION ALL
SELECT entry, loader, format, 'class', unnest(custom_classes), 0 FROM facts WHERE format <> 'torch_export'
UNION ALL
SELECT entry, loader, format, 'pickle', pickle, 0 FROM unpickled
UNION ALL
SELECT entry, loader, format, 'devices', array_to_string([format, calls] || list_sort(devices), chr(10)), 0 FROM facts
WHERE devices IS NOT NULL
UNION ALL
SELECT entry, loader, format, 'compression', value, 0 FROM models JOIN stored.metadata USING (entry)
WHERE key = 'compression'
UNION ALL
SELECT entry, loader, format, 'cuda_code', 'cuda', 0 FROM facts WHERE list_contains(script_syntax, 'cuda_device')
"""

RESAVE_LITE = "torch.jit.load(IN)._save_for_lite_interpreter(OUT)"
_PLAIN_TUPLES = "use plain tuples or dicts in the model, and export it again"
_BACKPORT = "from torch.jit.mobile import _backport_for_mobile; _backport_for_mobile"
_LOWEST_BACKPORT = 4
_COMPILER_FUNCTIONS = ("aten::list_with_default", "prim::shape")  # operators until 1.5, built into the compiler since


def _syntax(what: str) -> Feature:
    return Feature("syntax", f"its TorchScript code uses {what}", EXPORT_AGAIN)


FEATURES = {
    "flatbuffer": Feature("format", "it is a flatbuffer", f"make it a zip with `{RESAVE_LITE}` in torch 1.13 or later"),
    "debug_string_table": Feature(
        "debug-records",
        "its debug records have the string table that torch writes from 1.12",
        "delete them from a copy with `zip -d MODEL '*.debug_pkl'`, which costs only the source lines in errors",
    ),
    "prepacked": Feature(
        "xnnpack",
        "optimize_for_mobile packed its weights for XNNPACK",
        "save the original module without optimize_for_mobile, or export it to ExecuTorch with the XNNPACK backend",
    ),
    "object_constants": Feature(
        "constants", "freezing or optimizing left objects, such as packed weights, among its constants", EXPORT_AGAIN
    ),
    "model_json": Feature(
        "format",
        "it has the model.json layout of torch 1.2 and earlier",
        "convert it with `torch.jit.load(IN).save(OUT)` in torch 1.10",
    ),
    "tensors_folder": Feature(
        "format",
        "it has the zip layout that only torch 1.4 wrote",
        "convert it with `torch.save(torch.load(IN), OUT)` in torch 1.4",
    ),
    "package": Feature("format", "it is a torch.package archive", "save the model with torch.save or torch.jit.save"),
    "export": Feature("format", "it is a torch.export program", "save the model as TorchScript"),
    "export_archive": Feature("format", "it has the .pt2 archive layout of torch 2.8 and later", EXPORT_AGAIN),
    "export_raw_weights": Feature("format", "it stores raw weights, as torch 2.9 and later do", EXPORT_AGAIN),
    "NoneType": _syntax("the type name NoneType, which torch writes from 1.9"),
    "Union": _syntax("a Union type"),
    "Await": _syntax("an Await type"),
    "Enum": _syntax("an Enum class"),
    "complex": _syntax("a complex number"),
    "__buffers__": _syntax("`__buffers__`, which torch writes from 1.6"),
    "named_tuple": Feature("type", "its bytecode uses a NamedTuple", _PLAIN_TUPLES),
    "undefined_class": Feature("type", "its bytecode uses a class that it does not define", _PLAIN_TUPLES),
    "torch_named_tuple": Feature(
        "type",
        "its bytecode uses one of torch's own named tuples, such as the PackedSequence of a scripted LSTM or GRU",
        "export the module that uses it with torch.jit.trace instead of torch.jit.script",
    ),
    "__forward_hooks__": _syntax("forward hooks"),
    "__forward_pre_hooks__": _syntax("forward pre-hooks"),
    "no_bytecode": Feature(
        "no-bytecode", "it is plain TorchScript, without bytecode", f"convert it with `{RESAVE_LITE}`", ever_loads=False
    ),
    "enum_constant": Feature(
        "type", "its bytecode holds an Enum value", "export it with integers in their place", ever_loads=False
    ),
    "no_source_code": Feature(
        "no-source-code",
        "its source code was stripped, which leaves only bytecode",
        "load it with the lite loader",
        ever_loads=False,
    ),
    "export_other_name": Feature(
        "format",
        "none of its programs is named `model`, the only name that torch.export.load looks for",
        "read it with torch.export.pt2_archive._package.load_pt2, or save each program with torch.export.save",
        ever_loads=False,
    ),
}


def _version(need: Need, loader: Loader) -> Iterator[Gap]:
    low, high = loader.facts.versions.get(need.subject, (need.amount, need.amount))
    remedy = EXPORT_AGAIN
    if need.subject == "bytecode" and need.amount < low:
        remedy = f"save it again with `{RESAVE_LITE}` in the release that will load it"
    elif need.subject == "bytecode" and high >= _LOWEST_BACKPORT:
        remedy = f"in the torch that wrote it, run `{_BACKPORT}(IN, OUT, {high})`"
    return judge_version(need, loader, remedy)


def _call(need: Need, loader: Loader) -> Iterator[Gap]:
    """`aten::zeros(4,dtype,device)`: a name in source code, its count of arguments, and those passed by keyword."""
    name, _, rest = need.subject.partition("(")
    if loader.facts.operators is None or name in _COMPILER_FUNCTIONS or is_spared(name, loader):
        return
    count, *keywords = rest.removesuffix(")").split(",")
    if overloads := loader.facts.overloads.get(without_overload(name)):
        yield from judge_arguments(name, int(count) if count.isdecimal() else 0, keywords, overloads)
    else:
        yield missing_operator(name, loader)


def _class(need: Need, loader: Loader) -> Iterator[Gap]:
    name, known = need.subject, loader.facts.classes
    kept = loader.selection.classes if loader.selection else None
    found = f"it holds an object of the custom class {name}"
    if kept is not None and name.rpartition(".")[2] not in kept:
        remedy = "add it to `custom_classes` and build the runtime again"
        yield Gap("not-selected", name, found, "leaves that class out", remedy)
    elif kept is None and known is not None and name not in known and not is_spared(name, loader):
        yield Gap("class", name, found, "has no such class", LOAD_LIBRARY)


def _compression(need: Need, _: Loader) -> Iterator[Gap]:
    yield condition(f"only after decompression, as torch reads no {need.subject}")


JUDGES: dict[str, Judge] = {
    "version": _version,
    "feature": partial(judge_feature, FEATURES),
    "operator": judge_operator,
    "call": _call,
    "class": _class,
    "pickle": judge_checkpoint,
    "devices": judge_devices,
    "compression": _compression,
    "cuda_code": judge_cuda_code,
}
