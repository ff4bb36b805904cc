-- Different files with the same content, and the bytes that keeping one of each would save.
-- Zips are compared by the sizes and CRCs of their members. Other models need `crawl --checksum`, and one of several
-- files is a copy only if its companions are too.
WITH companions AS (
    SELECT artifact AS path, sum(size_bytes) AS companion_bytes FROM files WHERE role = 'companion' GROUP BY artifact
), distinct_files AS (
    SELECT coalesce(content_fingerprint, sha256) AS content, min(path) AS path,
        max(size_bytes + coalesce(companion_bytes, 0)) AS size_bytes
    FROM artifacts LEFT JOIN companions USING (path)
    WHERE content IS NOT NULL AND status = 'ok'
    GROUP BY content, file_id
)
SELECT count(*) AS copies, (sum(size_bytes) - max(size_bytes))::BIGINT AS bytes_to_save, list(path ORDER BY path) AS paths
FROM distinct_files
GROUP BY content
HAVING copies > 1
ORDER BY bytes_to_save DESC, paths
