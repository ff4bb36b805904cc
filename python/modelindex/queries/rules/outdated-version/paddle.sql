SELECT
    path,
    'paddle' AS subject,
    CASE
        WHEN version IS NULL THEN 'it is a protobuf program, which Paddle 3.0 replaced with PIR'
        WHEN NOT is_below THEN format('{} {}, which writes PIR by default', label, version)
        ELSE shortfall
    END AS message,
    coalesce(
        'export it again from its source with Paddle 3, which lacks ' || lacking || ' and so cannot convert it; ',
        'run `modelindex fix FILE -o OUT` with Paddle 3 (for a training program, add --fetch NAME); '
    ) || 'if Paddle 2 serves it, name that runtime in the policy' AS fix,
    if(is_below IS false, 'note', 'warning') AS severity
FROM versions LEFT JOIN ceilings USING (path)
LEFT JOIN (
    SELECT path, policy.first_few(list(DISTINCT name), 3) AS lacking
    FROM operators JOIN policy.dropped_calls dropped ON dropped.format = 'paddle_program' AND call = name
    GROUP BY path
) USING (path)
WHERE wants_pir AND NOT coalesce(ceilings.paddle < [3], false)
