SELECT
    path,
    'paddle' AS subject,
    CASE
        WHEN version IS NULL THEN 'it is a protobuf program, which Paddle 3.0 replaced with PIR'
        WHEN NOT is_below THEN format('{} {}, which writes PIR by default', label, version)
        ELSE shortfall
    END AS message,
    'run `modelindex fix FILE -o OUT` with Paddle 3 (for a training program, add --fetch NAME); '
        || 'if Paddle 2 serves it, name that runtime in the policy' AS fix,
    if(is_below IS false, 'note', 'warning') AS severity
FROM versions LEFT JOIN ceilings USING (path)
WHERE wants_pir AND NOT coalesce(ceilings.paddle < [3], false)
