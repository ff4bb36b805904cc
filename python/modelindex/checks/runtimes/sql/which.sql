SELECT
    path,
    runtime,
    loader,
    CASE WHEN runtime IS NOT NULL THEN coalesce(refused.loads, true) WHEN status = 'damaged' THEN false END AS loads,
    CASE
        WHEN status <> 'ok' THEN [status || ': ' || error]
        WHEN runtime IS NULL THEN ['no known runtime is asked about this ' || format || ' file']
        ELSE coalesce(refused.reasons, [])
    END AS reasons,
    format,
    calls,
    if(refused.loads IS false, [], coalesce(conditions, [])) AS conditions,
    coalesce(causes, []) AS causes
FROM artifacts
LEFT JOIN judged USING (path)
LEFT JOIN runtimes USING (runtime)
LEFT JOIN (SELECT path, loader, calls FROM runtime_models) USING (path, loader)
LEFT JOIN (SELECT path, runtime, list_sort(list(condition)) AS conditions FROM conditions GROUP BY ALL) USING (path, runtime)
LEFT JOIN (
    SELECT path, runtime, bool_and(loads) AS loads,
        list(message ORDER BY loads, reason <> 'no-bytecode', reason NOT LIKE '%version', reason, subject) AS reasons,
        list(reason ORDER BY loads, reason <> 'no-bytecode', reason NOT LIKE '%version', reason, subject) AS causes
    FROM (
        SELECT *, false AS loads FROM refusals
        UNION ALL
        SELECT * REPLACE (message || ', so that call fails' AS message), true FROM failing_calls
    )
    GROUP BY path, runtime
) refused USING (path, runtime)
ORDER BY path, loader, string_split(split_part(runtime, '==', 2), '.')::INTEGER[];
