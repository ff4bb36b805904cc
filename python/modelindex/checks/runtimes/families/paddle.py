"""Paddle's inference predictor."""

from collections.abc import Iterator
from functools import partial

from modelindex.checks.runtimes.facts import Loader
from modelindex.checks.runtimes.judge import EXPORT_AGAIN, Feature, Gap, Judge, Need, judge_feature, judge_operator

LOADERS = ("paddle",)
NEEDS = """
SELECT entry, loader, format, 'feature', unnest([
    CASE WHEN format = 'paddle_pir' THEN 'pir' END,
    CASE WHEN file_layout = 'shared_params' THEN 'shared_params' END,
    CASE WHEN list_bool_or([starts_with(it, 'onednn_op.') FOR it IN fused_operators]) THEN 'onednn_dialect' END
]), 0
FROM facts
UNION ALL
SELECT entry, loader, format, 'feature', 'pir_wide_pooling', 0 FROM called
WHERE format = 'paddle_pir' AND try_cast(format_version AS BIGINT) >= 2 AND name = 'pd_op.pool2d'
UNION ALL
SELECT entry, loader, format, 'feature', 'vocabulary_files', 0 FROM models JOIN stored.metadata USING (entry)
WHERE key = 'vocabulary_file'
UNION ALL
SELECT entry, loader, format, 'feature', 'mixed_halves', 0 FROM models JOIN stored.tensors USING (entry)
WHERE format = 'paddle_program' AND dtype IN ('float16', 'bfloat16')
GROUP BY entry, loader, format HAVING count(DISTINCT dtype) = 2
UNION ALL
SELECT entry, loader, format, if(key IS NULL, 'operator', 'branch_operator'), name, coalesce(arguments, 0) FROM called
LEFT JOIN (SELECT entry, key, value AS name FROM stored.metadata WHERE key = 'branch_operator') USING (entry, name)
WHERE delegate IS NULL AND (format = 'paddle_program' OR starts_with(name, 'pd_op.'))
"""

FEATURES = {
    "mixed_halves": Feature(
        "type",
        "it has both float16 and bfloat16 weights",
        "export it with one of the two types, or as PIR",
        ever_loads=False,
    ),
    "vocabulary_files": Feature("format", "it has a vocabulary in a file of its own", "save all weights in one file"),
    "shared_params": Feature(
        "format",
        "its weights file also holds those of other methods",
        "save it without `combine_params=True`, or load it with the C++ `paddle::jit::Load`",
        ever_loads=False,
    ),
    "pir_wide_pooling": Feature("format", "its pooling has 64-bit strides, as from Paddle 3.1", EXPORT_AGAIN),
    "pir": Feature(
        "format",
        "it is a PIR program, the JSON that Paddle writes from 3.0",
        "export it again with FLAGS_enable_pir_api=0 set, which writes a .pdmodel",
    ),
    "onednn_dialect": Feature(
        "format",
        "it was saved after the oneDNN passes, whose operators Paddle writes but does not read",
        "ship the model as it was before optimization: the predictor runs those passes when it loads",
        ever_loads=False,
    ),
}


def _branch_operator(need: Need, loader: Loader) -> Iterator[Gap]:
    """The predictor makes the operators of a branch or loop only when it runs them."""
    for gap in judge_operator(need, loader):
        yield gap._replace(found=f"{gap.found} in a branch or loop", loads=True)


JUDGES: dict[str, Judge] = {
    "feature": partial(judge_feature, FEATURES),
    "operator": judge_operator,
    "branch_operator": _branch_operator,
}
