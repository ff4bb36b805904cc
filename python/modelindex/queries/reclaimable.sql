-- Storage that could be freed, and why. Nothing is deleted. `size_bytes` is NULL until `crawl --checksum` has given proof.
-- It never names a run's best or latest checkpoint, an adapter's base, or what a link leads to.
WITH known AS (
    FROM saved_query('_in-use')
), held AS (
    FROM model_files WHERE NOT contains(path, '!/')
), spare AS (
    FROM held JOIN known USING (model) WHERE NOT is_needed
), optimizers AS (
    FROM held WHERE part = 'training_state' AND contains(parse_filename(path), 'optim')
),
-- The furthest checkpoint from which each run can resume.
resumable AS (
    SELECT run, max({step: step, written: modified_at, name: own_name}) AS latest
    FROM known SEMI JOIN optimizers USING (model) ANTI JOIN (FROM optimizers JOIN artifacts USING (path) WHERE status <> 'ok') USING (model)
    WHERE status = 'ok' AND step IS NOT NULL GROUP BY run
), fingerprints AS (
    SELECT model, regexp_replace(path, '/[^/]*$', '') AS folder, path, ends_with(path, '.bin') AS is_bin,
        tensors.name, tensors.dtype, shape, fingerprint
    FROM spare JOIN tensors USING (path)
    WHERE status = 'ok' AND NOT is_latest AND NOT contains(path, '/snapshots/')
      AND model IN (SELECT model FROM held WHERE ends_with(path, '.bin') AND part = 'weights')
      AND regexp_matches(path, '/(\w+_)?model(-\d+-of-\d+)?\.(bin|safetensors)$')
),
-- safetensors holds tied tensors under one name, so the .bin may have more names, but no other values.
twins AS (
    SELECT list(DISTINCT path) FILTER (is_bin) AS bins, count(fingerprint) = count(*) AS is_proven
    FROM fingerprints GROUP BY model, folder
    HAVING if(is_proven,
        list_has_all(list(fingerprint) FILTER (NOT is_bin), list(fingerprint) FILTER (is_bin))
            AND list_has_all(list(hash(name, fingerprint)) FILTER (is_bin), list(hash(name, fingerprint)) FILTER (NOT is_bin)),
        list_has_all(list(hash(name, dtype, shape)) FILTER (is_bin), list(hash(name, dtype, shape)) FILTER (NOT is_bin)))
), refs AS (
    SELECT regexp_replace(path, '/refs/.*', '') AS repository, list(settings['revision']) AS revisions
    FROM files WHERE settings['revision'] IS NOT NULL GROUP BY ALL
), reasons (rank, path, file, kind, reason, is_proven) AS (
    SELECT 1, model, path, 'copy', 'SHA-256 shows all its files equal to those of ' || keep, true
    FROM spare JOIN (
        SELECT keep, unnest(spare) AS model FROM saved_query('duplicates') WHERE equality = 'whole'
    ) USING (model)
    WHERE NOT is_latest
    UNION ALL
    SELECT 2, model, path, 'revision', 'no ref of the cache names this revision; `hf cache prune` removes it', true
    FROM spare JOIN refs ON parent = repository || '/snapshots' WHERE NOT list_contains(revisions, own_name)
    UNION ALL
    SELECT 3, path, path, 'optimizer', 'the run can resume from ' || latest.name || '; the weights stay', true
    FROM spare SEMI JOIN optimizers USING (path) JOIN resumable USING (run)
    -- One that was written later belongs to a run that started again.
    WHERE step < latest.step AND epoch(modified_at) < epoch(latest.written) + 600
    UNION ALL
    SELECT 4, unnest(bins), unnest(bins), 'format', if(is_proven, 'the safetensors beside it hold equal tensors',
        'the safetensors beside it may be equal: `crawl --checksum` compares the values'), is_proven
    FROM twins
    UNION ALL
    SELECT 5, path, path, 'download', 'a download from Hugging Face stopped here over a day before the crawl', true
    FROM files WHERE ends_with(path, '.incomplete') AND regexp_matches(path, '/models--[^/]+/blobs/') AND NOT contains(path, '!/')
        AND epoch(modified_at) < (
            SELECT epoch(max(started_at)) - 86400 FROM crawls WHERE list_bool_or([starts_with(path, root) FOR root IN roots])
        )
),
-- A file's bytes are freed only when all its names go. A cache's blobs go with their last revision.
freed AS (
    SELECT reasons.*, size_bytes, coalesce(file_id, files.path) AS identity
    FROM files LEFT JOIN reasons ON file = files.path
    WHERE kind = 'download' OR NOT regexp_matches(files.path, '/models--[^/]+/blobs/|/blobs/[0-9a-f]{2}/[0-9a-f]{64}$')
    QUALIFY bool_and(file IS NOT NULL) OVER (PARTITION BY identity)
        AND row_number() OVER (PARTITION BY identity ORDER BY rank, file) = 1
)
SELECT path, kind, sum(size_bytes) FILTER (is_proven)::BIGINT AS size_bytes, reason
FROM freed GROUP BY ALL
ORDER BY size_bytes DESC NULLS LAST, path
