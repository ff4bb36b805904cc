-- Tensors by element type. A tensor counts under each of its names, and a file under one.
WITH by_file AS (
    SELECT path, dtype, count(*) AS tensors, sum(numel) AS elements, sum(size_bytes) AS size_bytes
    FROM tensors
    GROUP BY ALL
),
distinct_files AS (
    SELECT min(path) AS path FROM artifacts GROUP BY coalesce(file_id, artifacts.path)
)
SELECT dtype, count(DISTINCT coalesce(model, path)) AS models, sum(tensors) AS tensors, sum(elements) AS elements,
    sum(size_bytes) AS size_bytes
FROM by_file SEMI JOIN distinct_files USING (path) LEFT JOIN model_files USING (path)
GROUP BY ALL
ORDER BY size_bytes DESC, dtype
