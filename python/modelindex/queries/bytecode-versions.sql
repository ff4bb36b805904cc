-- Lite models by bytecode version.
SELECT
    bytecode_version,
    count(*) AS models,
    count(*) FILTER (mobile_optimized) AS mobile_optimized,
    min(path) AS example
FROM artifacts
WHERE bytecode_version IS NOT NULL
GROUP BY ALL
ORDER BY bytecode_version
