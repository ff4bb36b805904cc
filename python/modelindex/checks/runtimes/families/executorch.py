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
    judge_feature,
    judge_operator,
)

LOADERS = ("executorch",)
NEEDS = """
SELECT path, loader, format, 'feature', unnest([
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
SELECT path, loader, format, 'operator', name, coalesce(arguments, 0) FROM called
WHERE format IN ('executorch_pte', 'executorch_bundled') AND delegate IS NULL
UNION ALL
SELECT path, loader, format, 'backend', backend, 0 FROM models JOIN stored.delegates USING (entry)
WHERE format IN ('executorch_pte', 'executorch_bundled')
UNION ALL
SELECT path, loader, format, 'xnnpack_node', name, 0 FROM called
WHERE format IN ('executorch_pte', 'executorch_bundled') AND delegate = 'XnnpackBackend' AND name NOT LIKE 'XNNNode%'
UNION ALL
SELECT path, loader, format, 'data', missing_keys[1], len(missing_keys) FROM facts
"""

_RECORD_AGAIN = "generate the record again with the release that will read it"
FEATURES = {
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


def _backend(need: Need, loader: Loader) -> Iterator[Gap]:
    name, known = need.subject, loader.facts.backends
    if known is not None and name not in known:
        remedy = f"lower the model for another backend, or link this one; {DESCRIBE_BUILD}"
        yield Gap("backend", name, f"it is delegated to {name}", f"has only {', '.join(known) or 'kernels'}", remedy)


def _xnnpack_node(need: Need, loader: Loader) -> Iterator[Gap]:
    name, known = need.subject, loader.facts.xnnpack_nodes
    if known is not None and name not in known:
        yield Gap("operator", name, f"its XNNPACK delegate runs {name}", "has no such node", EXPORT_AGAIN)


def _data(need: Need, loader: Loader) -> Iterator[Gap]:
    found = f"no .ptd file beside it holds {need.amount} of its external weights (first: {need.subject})"
    remedy = "put the .ptd that was exported with it in the same folder, or export the two again"
    yield Gap("missing-data", "ptd", found, "cannot run it without them", remedy)


JUDGES: dict[str, Judge] = {
    "feature": partial(judge_feature, FEATURES),
    "operator": judge_operator,
    "backend": _backend,
    "xnnpack_node": _xnnpack_node,
    "data": _data,
}
