-- Whole models with the same content. After `crawl --checksum`: which to keep, which can go, and the bytes that saves.
-- A model is a file with its companions, a set of shards, or a folder that a loader takes whole.
WITH markers AS (
    SELECT
        regexp_replace(path, '/[^/]*$', '') AS folder,
        -- A pipeline's parts lie in subfolders, with configs of their own.
        bool_or(regexp_matches(path, '/((model_index|modules|Manifest)\.json|MLmodel|config\.pbtxt)$')) AS is_pipeline
    FROM files
    WHERE regexp_matches(path, '/(((\w+_)?config|params|model_index|modules|Manifest|trainer_state)\.json'
        || '|[^/]*\.(bin|pt|pth|h5|msgpack|pdparams)\.index\.[^/]*json|hyperparams\.yaml|MLmodel|config\.pbtxt)$')
    GROUP BY folder
), folders AS (
    SELECT path, arg_min(folder, if(is_pipeline, -up, up)) AS folder
    FROM (
        SELECT path, up, array_to_string(string_split(path, '/')[:-up - 1], '/') AS folder
        FROM artifacts, range(1, 5) levels(up)
    ) JOIN markers USING (folder)
    WHERE is_pipeline OR up <= 2
    GROUP BY path
), indexes AS (
    SELECT path, regexp_replace(path, '[^/]*$', '') || min(value) AS index_file
    FROM metadata WHERE key = 'shard_index' GROUP BY path
), companions AS (
    SELECT path, regexp_replace(path, '[^/]*$', '') || value[67:] AS file, value[:64] AS sha256
    FROM metadata WHERE key = 'companion_sha256'
), parts AS (
    SELECT
        path, folder, status, modified_at, file_id,
        coalesce(folder, index_file, regexp_replace(path, '\d+([-_]of[-_]\d+[^/]*)$', '*\1')) AS model,
        coalesce(path[length(folder) + 1:], '') AS name,
        coalesce(content_fingerprint, sha256) AS likeness,
        sha256 || coalesce(digests, '') AS digest,
        -- Training state, a rank's slice and a program's data are of use only with the files beside them.
        folder IS NULL AND (format = 'executorch_ptd' OR regexp_matches(path,
            '/((optimizer|optim[._]|scheduler|scaler|rng_state|random_states|training_args|mmproj)[^/]*'
            || '|consolidated\.\d+\.\w+|[^/]*(rank|shard|part)[-_]?\d[^/]*|[^/]*_states\.pt|[^/]*\.pdopt)$|rank_\d+/'
        )) AND model = path AS is_fragment
    FROM artifacts LEFT JOIN folders USING (path) LEFT JOIN indexes USING (path)
    LEFT JOIN (SELECT path, string_agg(sha256 ORDER BY file) AS digests FROM companions GROUP BY path) USING (path)
), models AS (
    SELECT
        model, min(path) AS path, min(folder) AS folder, min(modified_at) AS modified_at,
        string_agg(coalesce(file_id, path) ORDER BY path) AS identity,
        string_agg(name || likeness ORDER BY path) AS likeness,
        if(count(digest) = count(*), string_agg(name || digest ORDER BY path), NULL) AS digest,
        -- Archives, caches and stores that name files by their hash are changed only by their own tools.
        bool_or(regexp_matches(path, '!/|/blobs/|s--[^/]+/snapshots/|/\.(git|dvc)/|/files/md5/|/(site|dist)-packages/'))
            AS is_managed
    FROM parts
    GROUP BY model
    HAVING bool_and(status = 'ok' AND likeness IS NOT NULL AND is_fragment IS NOT true)
), alike AS (
    FROM models QUALIFY count(DISTINCT identity) OVER (PARTITION BY likeness) > 1
), model_files AS (
    SELECT model, path AS file FROM parts
    UNION SELECT model, file FROM companions JOIN parts USING (path)
    UNION SELECT model, files.path FROM files JOIN parts ON parts.path = files.artifact
), stored_files AS (
    -- Rows of format version 1 have no file_id. All names of a file have one size and time.
    SELECT path AS file, size_bytes,
        count(*) OVER (PARTITION BY coalesce(file_id, concat(size_bytes, modified_at))) AS names
    FROM files
    WHERE size_bytes IN (SELECT size_bytes FROM files WHERE role IN ('artifact', 'companion'))
    UNION ALL SELECT path, size_bytes, 1 FROM artifacts WHERE path NOT IN (SELECT path FROM files)
), sizes AS (
    SELECT model, sum(size_bytes)::BIGINT AS size_bytes, count(*) AS file_count,
        -- A link leads to one of its files, or another model uses one.
        bool_or(names IS DISTINCT FROM 1 OR users > 1) AS is_shared
    FROM (SELECT *, count(*) OVER (PARTITION BY file) AS users FROM model_files)
    SEMI JOIN alike USING (model) LEFT JOIN stored_files USING (file)
    GROUP BY model
), tree AS (
    -- Each folder with files, once for itself and once for each folder above it.
    SELECT parent, file_count,
        unnest([array_to_string(names[:depth], '/') FOR depth IN range(1, len(names) + 1)]) AS folder
    FROM (
        SELECT regexp_replace(path, '/[^/]*$', '') AS parent, string_split(parent, '/') AS names, count(*) AS file_count
        FROM files GROUP BY parent
    )
), folder_sizes AS (
    SELECT folder, sum(file_count) AS all_files FROM tree SEMI JOIN markers USING (folder) GROUP BY folder
), linked AS (
    -- A target has its links resolved and a root has not, so one that is unknown is matched by its last name.
    SELECT parent FROM tree
    WHERE folder IN (SELECT link_target FROM files) OR parse_filename(folder) IN (
        SELECT parse_filename(link_target) FROM files WHERE link_target NOT IN (SELECT folder FROM tree)
    )
), copies AS (
    SELECT *,
        bool_and(digest IS NOT NULL) OVER (PARTITION BY likeness) AS is_summed,
        coalesce(all_files > file_count, false) AS has_other_files,
        is_managed OR is_shared OR (regexp_replace(path, '/[^/]*$', '') IN (FROM linked)) AS must_stay
    FROM alike JOIN sizes USING (model) LEFT JOIN folder_sizes USING (folder)
    QUALIFY row_number() OVER (PARTITION BY identity ORDER BY is_managed, path) = 1
), sets AS (
    SELECT
        count(*) AS copies,
        list(path ORDER BY path) AS paths,
        CASE WHEN NOT bool_and(is_summed) THEN 'probable' WHEN bool_or(has_other_files) THEN 'weights' ELSE 'whole' END
            AS equality,
        min({managed: is_managed, free: NOT must_stay, modified_at: modified_at, path: path}).path AS keep,
        list(path ORDER BY path) FILTER (NOT must_stay) AS free,
        max(size_bytes) AS size_bytes,
        max(file_count) AS file_count
    FROM copies
    GROUP BY likeness, if(is_summed, digest, '')
    HAVING count(*) > 1
)
SELECT
    copies,
    if(equality = 'whole', len(spare) * size_bytes, NULL) AS bytes_to_save,
    paths,
    CASE equality
        WHEN 'probable' THEN 'probably copies: `crawl --checksum` compares every byte'
        WHEN 'weights' THEN 'equal weights by SHA-256; the other files in their folders were not compared'
        ELSE 'equal by SHA-256'
    END AS verdict,
    equality, keep, spare, size_bytes, file_count
FROM (SELECT *, coalesce([path FOR path IN free IF path <> keep], []) AS spare FROM sets)
ORDER BY bytes_to_save DESC NULLS LAST, (copies - 1) * size_bytes DESC, paths
