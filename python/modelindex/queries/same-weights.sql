-- Different files with equal weights. Their code, names or optimizer state may differ.
WITH distinct_files AS (
    SELECT weights_fingerprint, min(path) AS path, any_value(weight_bytes) AS weight_bytes
    FROM artifacts
    WHERE weights_fingerprint IS NOT NULL
    GROUP BY weights_fingerprint, file_id
)
SELECT count(*) AS files, max(weight_bytes) AS weight_bytes, list(path ORDER BY path) AS paths
FROM distinct_files
GROUP BY weights_fingerprint
HAVING files > 1
ORDER BY weight_bytes DESC, paths
