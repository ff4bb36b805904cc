-- The largest models, with all their files.
-- $limit = 20: how many
WITH identities AS (
    SELECT model, list_sort(list(coalesce(file_id, path))) AS identity FROM model_files JOIN files USING (path) GROUP BY model
)
SELECT model AS path, format, size_bytes AS total_bytes, parameter_count
FROM models JOIN identities USING (model)
QUALIFY row_number() OVER (PARTITION BY identity ORDER BY model) = 1
ORDER BY total_bytes DESC, path
LIMIT $limit::BIGINT
