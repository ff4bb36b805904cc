-- Different files with the same content, and the bytes that keeping one of each would save.
-- Zips are compared by the sizes and CRCs of their members, and other files by `crawl --checksum`.
WITH distinct_files AS (
    SELECT coalesce(content_fingerprint, sha256) AS content, min(path) AS path, any_value(size_bytes) AS size_bytes
    FROM artifacts
    WHERE content IS NOT NULL AND status = 'ok'
    GROUP BY content, file_id
)
SELECT count(*) AS copies, (sum(size_bytes) - min(size_bytes))::BIGINT AS bytes_to_save, list(path ORDER BY path) AS paths
FROM distinct_files
GROUP BY content
HAVING copies > 1
ORDER BY bytes_to_save DESC, paths
