WITH odd AS (
    SELECT *, (is_weight OR is_bias AND len(sizes) < 2) AND NOT optimizer_state AS is_learned
    FROM suspects
    -- Infinity fills a quarter or more of an attention mask, whatever its name.
    WHERE nan_count > 0 OR inf_count > 0 AND NOT is_mask AND (is_weight OR len(sizes) < 2 OR inf_count < numel / 4)
)
SELECT
    path,
    'non-finite' AS subject,
    format(
        'it has {} in {}',
        concat_ws(
            ' and ', format('{:,} NaN', nullif(sum(nan_count), 0)::BIGINT),
            format('{:,} infinite', nullif(sum(inf_count), 0)::BIGINT)
        ) || if(sum(nan_count + inf_count) = 1, ' value', ' values'),
        policy.first_few(list(label), 3)
    ) AS message,
    'use a checkpoint from before the run diverged, or convert it to a type with more range' AS fix,
    if(bool_or(is_learned AND NOT may_be_data), 'error', 'warning') AS severity
FROM odd
WHERE is_learned OR NOT may_be_data AND len(sizes) >= 2
GROUP BY path
