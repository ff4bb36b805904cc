-- Models, faults and bytes by format.
-- A file with several names counts once in `files`, `size_bytes` and `parameters`.
WITH named AS (
    SELECT *, row_number() OVER (PARTITION BY coalesce(file_id, path) ORDER BY path) = 1 AS is_first_name
    FROM artifacts
)
SELECT
    coalesce(format, 'unknown') AS format,
    count(*) AS models,
    count(*) FILTER (is_first_name) AS files,
    count(*) FILTER (status <> 'ok') AS not_ok,
    sum(size_bytes) FILTER (is_first_name)::BIGINT AS size_bytes,
    sum(parameter_count) FILTER (is_first_name) AS parameters
FROM named
GROUP BY ALL
ORDER BY models DESC, format
