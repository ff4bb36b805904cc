SELECT
    path,
    'uncounted' AS subject,
    'the values of ' || policy.first_few(list(coalesce(name, storage, 'a tensor')), 3)
        || ' could not be located, so they were not checked for NaN' AS message,
    'check them in their framework, if it matters' AS fix,
    'note' AS severity
FROM stored.tensors JOIN (
    SELECT entry, path FROM stored.live_artifacts
    WHERE status = 'ok' AND sha256 IS NOT NULL AND kind = 'model' AND absent_weights IS NULL
) USING (entry)
WHERE nan_count IS NULL AND size_bytes > 0 AND regexp_matches(dtype, '^(b?float(16|32|64|8_.*)|complex(32|64|128))$')
GROUP BY path
