"""The operators of a set of models, in the files that selective builds take. `selection.py` reads them."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import yaml
from duckdb import DuckDBPyConnection

from modelindex.errors import UsageError
from modelindex.text import plural

EXECUTORCH_FILE = "selected_operators.yaml"
_NEEDS = """
SELECT
    if(starts_with(format, 'executorch'), 'executorch', 'torch-lite'), path, status = 'ok' AND format <> 'torchscript',
    coalesce(list(DISTINCT name) FILTER (name IS NOT NULL), [])
FROM artifacts LEFT JOIN (FROM operators WHERE delegate IS NULL) USING (path)
WHERE regexp_matches(path, $path) AND format GLOB $format
  AND format IN ('executorch_pte', 'executorch_bundled', 'torch_lite', 'torch_lite_flatbuffer', 'torchscript')
GROUP BY ALL
ORDER BY path
"""


class BuildList(NamedTuple):
    text: str
    omissions: list[str]
    """Which of the chosen models it does not cover, in words."""


def build_list(connection: DuckDBPyConnection, arguments: Mapping[str, str], file_name: str) -> BuildList:
    """For the arguments of `operator-union`. Where they choose models for both builds, the file's name decides."""
    needs: dict[str, list[list[str]]] = defaultdict(list)
    unknown = []
    for loader, path, is_known, operators in connection.execute(_NEEDS, dict(arguments)).fetchall():
        if is_known:
            needs[loader].append(operators)
        else:
            unknown.append(path)
    if not needs:
        raise UsageError("a build list needs a sound lite model or ExecuTorch program, and there is none among these")
    loader = "executorch" if file_name == EXECUTORCH_FILE or "torch-lite" not in needs else "torch-lite"
    if loader not in needs:
        raise UsageError(f"{file_name} is for ExecuTorch, and these are lite models: name the file ops.yaml")
    names = sorted({name for operators in needs.pop(loader) for name in operators})
    omissions = [
        f"this list is for {loader}, and leaves out {plural(len(models), 'model')} for {other}: "
        f"--param format='{other.replace('-', '_')}*' writes theirs"
        for other, models in needs.items()
    ]
    if unknown:
        count = plural(len(unknown), "model")
        omissions.append(f"it leaves out {count} in plain TorchScript or not ok, such as {unknown[0]}")
    return BuildList(yaml.safe_dump(_selected_operators(names) if loader == "executorch" else names), omissions)


def _selected_operators(names: list[str]) -> dict[str, object]:
    """As ExecuTorch's `gen_oplist` writes it. The kernel key `default` keeps every dtype."""
    entry = {"is_root_operator": True, "is_used_for_training": True, "include_all_overloads": False}
    return {
        "operators": {name: dict(entry) for name in names},
        "et_kernel_metadata": {name: ["default"] for name in names},
        "kernel_metadata": {},
        "custom_classes": [],
        "build_features": [],
        "include_all_operators": False,
        "include_all_non_op_selectives": False,
    }
