-- The largest models, with their companion files.
-- $limit = 20: how many
WITH companions AS (
    SELECT artifact AS path, sum(size_bytes) AS size_bytes FROM files WHERE role = 'companion' GROUP BY ALL
)
SELECT path, format, (artifacts.size_bytes + coalesce(companions.size_bytes, 0))::BIGINT AS total_bytes, parameter_count
FROM artifacts LEFT JOIN companions USING (path)
QUALIFY row_number() OVER (PARTITION BY coalesce(file_id, path) ORDER BY path) = 1
ORDER BY total_bytes DESC, path
LIMIT $limit::BIGINT
