"""The ExecuTorch runtime, and `parse_etrecord`."""

from collections.abc import Iterator
from functools import partial

from modelindex.checks.runtimes.facts import Loader
from modelindex.checks.runtimes.judge import (
    DESCRIBE_BUILD,
    EXPORT_AGAIN,
    Feature,
    Gap,
    Judge,
    Need,
    condition,
    judge_feature,
    judge_operator,
)

LOADERS = ("executorch",)
_KERNELS = {
    "aten::native_dropout.out": ("dropout_scaling",),
    "aten::_native_batch_norm_legit.no_stats_out": ("batch_statistics", "cleared_statistics"),
}
"""Kernels that a release may register, although they are faulty there."""
NEEDS = """
SELECT entry, loader, format, 'feature', unnest([
    CASE WHEN NOT constant_segment THEN 'constant_buffer' END,
    CASE
        WHEN file_layout = 'tensor_table' OR outdated_data_files IS NOT NULL THEN 'ptd_tensors'
        WHEN file_layout = 'named_data' OR data_files IS NOT NULL THEN 'ptd_named_data'
    END,
    CASE
        WHEN generation = '2023' THEN 'etrecord_2023'
        WHEN generation = '0.x' THEN 'etrecord_unnamed_nodes'
        WHEN generation IN ('1.0', '1.2') THEN 'etrecord_named_nodes'
    END,
    CASE WHEN representative_inputs = 'pickle' THEN 'etrecord_inputs' END,
    CASE WHEN 'pickle' IN (reference_outputs, representative_inputs) THEN 'etrecord_pickled_values' END,
    CASE WHEN 'torch_save' IN (reference_outputs, representative_inputs) THEN 'etrecord_saved_values' END,
    CASE WHEN format_version <> CASE format
        WHEN 'executorch_pte' THEN 'ET12' WHEN 'executorch_ptd' THEN 'FT01' WHEN 'executorch_bundled' THEN 'BP08'
    END THEN 'old_identifier' END
]), 0
FROM facts
UNION ALL
SELECT entry, loader, format, 'feature', 'xnnpack_' || unnest(xnnpack_features), 0 FROM facts
UNION ALL
SELECT entry, loader, format, 'operator', name, coalesce(arguments, 0) FROM called
WHERE format IN ('executorch_pte', 'executorch_bundled') AND delegate IS NULL
UNION ALL
SELECT entry, loader, format, 'backend', backend, 0 FROM models JOIN stored.delegates USING (entry)
WHERE format IN ('executorch_pte', 'executorch_bundled')
UNION ALL
SELECT entry, loader, format, 'xnnpack_node', name, 0 FROM called
WHERE format IN ('executorch_pte', 'executorch_bundled') AND delegate = 'XnnpackBackend'
UNION ALL
SELECT entry, loader, format, 'data', missing_keys[1], len(missing_keys) FROM facts
"""

_RECORD_AGAIN = "generate the record again with the release that will read it"
_WRONG = "loads that, but gives wrong values"
_OTHER_NORM = "export the model with running statistics, or with group norm in place of instance norm"
FEATURES = {
    "xnnpack_named_data": Feature(
        "wrong-values",
        "its XNNPACK weights are named data, as from ExecuTorch 0.6",
        EXPORT_AGAIN,
        limit=f"{_WRONG} or fails: it takes other bytes for the weights",
    ),
    "xnnpack_scale_buffers": Feature(
        "format", "its XNNPACK quantization scales are in buffers, as from ExecuTorch 0.7", EXPORT_AGAIN
    ),
    "dropout_scaling": Feature(
        "wrong-values",
        "it calls aten::native_dropout.out",
        "call `.eval()` and export the model again",
        limit=f"{_WRONG}: the kernel does not scale by 1/(1-p)",
    ),
    "batch_statistics": Feature(
        "kernel",
        "it calls aten::_native_batch_norm_legit.no_stats_out",
        _OTHER_NORM,
        limit="has only a stub of that kernel, which fails every call",
    ),
    "cleared_statistics": Feature(
        "wrong-values",
        "it has an instance norm, or a batch norm without running statistics",
        _OTHER_NORM,
        limit=f"{_WRONG}: the kernel adds its sums to memory that it has not cleared",
    ),
    "constant_buffer": Feature("format", "it keeps its constants in the program, not in a segment", EXPORT_AGAIN),
    "ptd_tensors": Feature("format", "its data is in the .ptd layout of ExecuTorch 0.6", EXPORT_AGAIN),
    "ptd_named_data": Feature("format", "its data is in the .ptd layout of ExecuTorch 0.7 and later", EXPORT_AGAIN),
    "etrecord_unnamed_nodes": Feature("format", "its graph nodes have no names, as before 1.0", _RECORD_AGAIN),
    "etrecord_named_nodes": Feature("format", "its graph nodes have names, as from 1.0", _RECORD_AGAIN),
    "etrecord_inputs": Feature("format", "it holds representative inputs", _RECORD_AGAIN),
    "etrecord_pickled_values": Feature("format", "its reference values are bare pickles", _RECORD_AGAIN),
    "etrecord_saved_values": Feature("format", "its reference values were written by torch.save", _RECORD_AGAIN),
    "old_identifier": Feature(
        "format", "its file identifier is from before the first release", EXPORT_AGAIN, ever_loads=False
    ),
    "etrecord_2023": Feature(
        "format", "it is a record of 2023, from before the first release", _RECORD_AGAIN, ever_loads=False
    ),
}


def _operator(need: Need, loader: Loader) -> Iterator[Gap]:
    if missing := list(judge_operator(need, loader)):
        yield from missing
    else:
        for feature in _KERNELS.get(need.subject, ()):
            yield from judge_feature(FEATURES, need._replace(subject=feature), loader)


def _backend(need: Need, loader: Loader) -> Iterator[Gap]:
    name, known = need.subject, loader.facts.backends
    if loader.is_packed and not name.endswith("Backend"):  # the crawl keeps no other names
        yield condition(f"if the app registers {name}")
    elif known is not None and not any(it.endswith(name) if loader.is_packed else it == name for it in known):
        remedy = "lower the model for another backend, or link this one" + f"; {DESCRIBE_BUILD}" * (
            not loader.is_packed
        )
        limit = "has no such backend" if loader.is_packed else f"has only {', '.join(known) or 'kernels'}"
        yield Gap("backend", name, f"it is delegated to {name}", limit, remedy)


def _xnnpack_node(need: Need, loader: Loader) -> Iterator[Gap]:
    """A node that is newer than modelindex has only its place in the schema's list, which has one retired node more."""
    name, known = need.subject, loader.facts.xnnpack_nodes
    number = name.removeprefix("XNNNode")
    if known is None or (number.isdigit() and (loader.is_packed or int(number) <= len(known) + 1)):
        return
    if name not in known:
        yield Gap("operator", name, f"its XNNPACK delegate runs {name}", "has no such node", EXPORT_AGAIN)


def _data(need: Need, loader: Loader) -> Iterator[Gap]:
    found = f"no .ptd file beside it holds {need.amount} of its external weights (first: {need.subject})"
    remedy = "put the .ptd that was exported with it in the same folder, or export the two again"
    yield Gap("missing-data", "ptd", found, "cannot run it without them", remedy)


JUDGES: dict[str, Judge] = {
    "feature": partial(judge_feature, FEATURES),
    "operator": _operator,
    "backend": _backend,
    "xnnpack_node": _xnnpack_node,
    "data": _data,
}
