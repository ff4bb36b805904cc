-- Whole models with the same content. After `crawl --checksum`: which to keep, which can go, and the bytes that saves.
WITH companions AS (
    SELECT path AS anchor, regexp_replace(path, '[^/]*$', '') || value[67:] AS path, value[:64] AS sha256
    FROM metadata WHERE key = 'companion_sha256'
), used AS (
    -- Two programs may share one file of weights.
    FROM model_files UNION ALL SELECT DISTINCT model, companions.path, listed.part
    FROM model_files AS listed JOIN companions ON anchor = listed.path
    ANTI JOIN model_files AS own ON own.model = listed.model AND own.path = companions.path
), configured AS (
    SELECT regexp_replace(path, '/[^/]*$', '') AS parent FROM files
    WHERE regexp_matches(path, '/(((\w+_)?config|params)\.json|[^/]*\.(bin|pt|pth)\.index\.json|hyperparams\.yaml)$')
), suspects AS (
    -- Most models have no file like any other, and need none of the work below.
    SELECT DISTINCT model FROM used JOIN (
        SELECT unnest(list(path)) AS path FROM artifacts WHERE coalesce(content_fingerprint, sha256) IS NOT NULL
        GROUP BY coalesce(content_fingerprint, sha256) HAVING count(*) > 1
    ) USING (path) JOIN models USING (model)
    -- A file beside a config, or named like a rank's slice or training state, may be a part of an unknown layout.
    WHERE status = 'ok' AND NOT (layout = 'file' AND (format = 'executorch_ptd'
        OR regexp_replace(model, '/[^/]*$', '') IN (FROM configured)
        OR regexp_matches(model, '/((mmproj|optimizer|optim[._]|scheduler|scaler)[^/]*|consolidated\.\d+\.\w+'
            || '|[^/]*(rank|shard|part)[-_]?\d[^/]*|[^/]*_states\.pt)$|rank_\d+/')))
), shared AS (
    -- Rows of format version 1 have no file_id. All names of a file have one size and time.
    SELECT path FROM files WHERE coalesce(file_id, concat(size_bytes, modified_at)) IN (
        SELECT coalesce(file_id, concat(size_bytes, modified_at)) FROM files GROUP BY ALL HAVING count(*) > 1
    )
    UNION ALL SELECT path FROM used GROUP BY path HAVING count(*) > 1
), parts AS (
    SELECT model, path, part, files.size_bytes, coalesce(files.file_id, path) AS file_id,
        if(starts_with(path, model || '/'), path[length(model) + 1:], '') AS name,
        part = 'weights' AND artifacts.status IS NOT NULL AS is_main,
        coalesce(content_fingerprint, artifacts.sha256) AS likeness,
        coalesce(artifacts.sha256, summed.sha256, settings['sha256']) AS digest
    FROM used JOIN suspects USING (model) JOIN files USING (path)
    LEFT JOIN artifacts USING (path)
    LEFT JOIN (SELECT path, min(sha256) AS sha256 FROM companions GROUP BY path) AS summed USING (path)
), contents AS (
    SELECT model, sum(size_bytes)::BIGINT AS size_bytes, count(*) AS file_count,
        string_agg(file_id ORDER BY path) FILTER (part = 'weights') AS identity,
        string_agg(name || likeness ORDER BY path) FILTER (is_main) AS likeness,
        if(bool_and(digest IS NOT NULL) FILTER (part = 'weights'),
            string_agg(name || digest ORDER BY path) FILTER (part = 'weights'), NULL) AS weights,
        if(count(digest) = count(*), string_agg(name || digest ORDER BY path), NULL) AS whole,
        -- A link leads to one of its files, or another model uses one.
        bool_or(path IN (FROM shared)) AS is_shared
    FROM parts GROUP BY model HAVING bool_and(likeness IS NOT NULL) FILTER (is_main)
), alike AS (
    SELECT contents.*, parent, layout, modified_at, is_needed,
        -- Archives, caches and stores that name files by their hash are changed only by their own tools.
        regexp_matches(model, '!/|/blobs/|s--[^/]+/snapshots/|/\.(git|dvc)/|/files/md5/|/(site|dist)-packages/')
            OR layout IN ('mlflow', 'triton') AS is_managed
    FROM contents JOIN saved_query('_in-use') USING (model)
    QUALIFY count(DISTINCT identity) OVER (PARTITION BY likeness) > 1
), tree AS (
    -- Each folder with files, once for itself and once for each folder above it.
    SELECT parent, file_count,
        unnest([array_to_string(names[:depth], '/') FOR depth IN range(1, len(names) + 1)]) AS folder
    FROM (
        SELECT regexp_replace(path, '/[^/]*$', '') AS parent, string_split(parent, '/') AS names, count(*) AS file_count
        FROM files WHERE EXISTS (FROM suspects) GROUP BY parent
    )
), linked AS (
    -- A target has its links resolved and a root has not, so one that is unknown is matched by its last name.
    SELECT parent FROM tree
    WHERE folder IN (SELECT link_target FROM files) OR parse_filename(folder) IN (
        SELECT parse_filename(link_target) FROM files WHERE link_target NOT IN (SELECT folder FROM tree)
    )
), copies AS (
    SELECT * REPLACE (if(all_files > file_count, NULL, whole) AS whole),
        bool_and(weights IS NOT NULL) OVER (PARTITION BY likeness) AS is_summed,
        is_managed OR is_shared OR is_needed OR model IN (FROM linked) OR parent IN (FROM linked) AS must_stay
    FROM alike LEFT JOIN (SELECT folder AS model, sum(file_count) AS all_files FROM tree GROUP BY folder) USING (model)
    QUALIFY row_number() OVER (PARTITION BY identity ORDER BY is_managed, model) = 1
), sets AS (
    SELECT
        equality, count(*) AS copies, list(model ORDER BY model) AS paths,
        min({managed: is_managed, free: NOT must_stay, modified_at: modified_at, model: model}).model AS keep,
        list(model ORDER BY model) FILTER (NOT must_stay) AS free,
        max(size_bytes) AS size_bytes, max(file_count) AS file_count
    FROM (
        SELECT *, CASE
            WHEN NOT is_summed THEN 'probable' WHEN count(whole) OVER (PARTITION BY whole) > 1 THEN 'whole' ELSE 'weights'
        END AS equality
        FROM copies
    )
    -- A run's final model has the weights of a checkpoint on purpose.
    WHERE equality = 'whole' OR layout NOT IN ('trainer', 'accelerate') AND NOT regexp_matches(model, '/checkpoint-\d+$')
    GROUP BY likeness, equality, CASE equality WHEN 'whole' THEN whole WHEN 'weights' THEN weights END
    HAVING count(*) > 1
)
SELECT
    copies,
    if(equality = 'whole', len(spare) * size_bytes, NULL) AS bytes_to_save,
    paths,
    CASE equality
        WHEN 'probable' THEN 'probably copies: `crawl --checksum` compares every byte'
        WHEN 'weights' THEN 'equal weights by SHA-256; their other files differ or were not compared'
        ELSE 'equal by SHA-256'
    END AS verdict,
    equality, keep, spare, size_bytes, file_count
FROM (SELECT *, coalesce([path FOR path IN free IF path <> keep], []) AS spare FROM sets)
ORDER BY bytes_to_save DESC NULLS LAST, (copies - 1) * size_bytes DESC, paths
