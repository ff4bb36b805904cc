"""Paddle's inference predictor."""

from functools import partial

from modelindex.checks.runtimes.judge import EXPORT_AGAIN, Feature, Judge, judge_feature, judge_operator

LOADERS = ("paddle",)
NEEDS = """
SELECT path, loader, format, 'feature', unnest([
    CASE WHEN format = 'paddle_pir' THEN 'pir' END,
    CASE WHEN list_bool_or([starts_with(it, 'onednn_op.') FOR it IN fused_operators]) THEN 'onednn_dialect' END
]), 0
FROM facts
UNION ALL
SELECT path, loader, format, 'feature', 'pir_wide_pooling', 0 FROM called
WHERE format = 'paddle_pir' AND try_cast(format_version AS BIGINT) >= 2 AND name = 'pd_op.pool2d'
UNION ALL
SELECT path, loader, format, 'operator', name, coalesce(arguments, 0) FROM called
WHERE delegate IS NULL AND (format = 'paddle_program' OR starts_with(name, 'pd_op.'))
"""

FEATURES = {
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
JUDGES: dict[str, Judge] = {"feature": partial(judge_feature, FEATURES), "operator": judge_operator}
