-- Models, faults and storage by format. A file with several names counts once in `files`, `size_bytes` and `parameters`.
-- A model in an archive takes no storage of its own.
WITH held AS (
    SELECT model, if(part = 'archive' AND model IS NULL, '(archives)', '(other files)') AS rest,
        count(*) AS files, sum(size_bytes) AS size_bytes, bool_or(part = 'weights') AS has_weights
    FROM saved_query('stored-files') GROUP BY ALL
)
SELECT
    if(models.model IS NULL, rest, coalesce(format, 'unknown')) AS format,
    count(models.model) AS models,
    coalesce(sum(files), 0)::BIGINT AS files,
    count(*) FILTER (status <> 'ok') AS not_ok,
    coalesce(sum(held.size_bytes), 0)::BIGINT AS size_bytes,
    sum(parameter_count) FILTER (has_weights OR contains(models.model, '!/')) AS parameters
FROM models FULL JOIN held ON held.model = models.model
GROUP BY ALL
ORDER BY models DESC, format
