-- A cache's blob goes by its name in a snapshot. In a copy that has files in place of the symlinks, only its size tells.
cached AS (
    SELECT path, file_id, size_bytes, artifact, regexp_extract(path, '^(.*/models--[^/]+)/snapshots/', 1) AS repository,
        NOT contains(path, '/snapshots/') AS is_blob
    FROM files WHERE (contains(path, '/blobs/') OR contains(path, '/models--')) AND regexp_matches(path, '/(blobs|snapshots)/')
), named_blobs AS (
    SELECT path FROM cached
    WHERE is_blob AND NOT ends_with(path, '.incomplete') AND (
        contains(artifact, '/snapshots/') OR file_id IN (SELECT file_id FROM cached WHERE NOT is_blob)
        OR (regexp_replace(path, '/blobs/[^/]*$', ''), size_bytes) IN (
            SELECT (repository, size_bytes) FROM cached AS copy ANTI JOIN (FROM cached WHERE is_blob) USING (file_id)
            WHERE NOT copy.is_blob
        )
    )
),
-- Such as a symlink to a folder. What it holds is not known, so nothing is missing from it.
unentered AS (
    SELECT path AS folder FROM files WHERE size_bytes IS NULL AND role <> 'artifact' AND (link_target IS NOT NULL OR unread)
),
-- Each file, with what it holds. A companion has the folder, name and facts of the artifact that claims it.
-- These rows are kept in memory, so a model's other facts are joined last, by `entry`.
named AS (
    SELECT path, artifact, size_bytes, modified_at, owner, settings,
        -- Warehouse format 1 has no `file_id`, but there too a cache's blob must count once.
        hash(coalesce(file_id, if(contains(path, '/models--'), concat(size_bytes, ' ', modified_at), path))) AS file_id,
        parse_filename(coalesce(artifact, path), false, 'forward_slash') AS name,
        left(coalesce(artifact, path), -length(name) - 1) AS folder
    FROM files WHERE size_bytes IS NOT NULL OR role = 'artifact'
), entries AS (
    SELECT named.*, entry, format,
        -- A file that failed, and one in warehouse format 1, has no `kind`.
        CASE
            WHEN kind IN ('model', 'training_state') THEN kind
            WHEN regexp_matches(name, '^(optimizer|scheduler|scaler|sampler|rng_state|random_states|training_args'
                || '|trainer_state|custom_checkpoint|dl_state_dict)(_\d+)*\.|optim_states\.pt$|\.pdopt$')
                THEN 'training_state'
            WHEN kind IS NOT NULL OR artifacts.status IS NULL THEN kind
            WHEN format = 'npz' OR (parameter_count = 0 AND format IN ('pickle', 'torch_checkpoint')) THEN 'data'
            ELSE 'model'
        END AS holds,
        -- The names that `save_pretrained` gives.
        regexp_matches(name, '^((tf_|flax_|adapter_|(diffusion_)?pytorch_|diffusion_flax_)?model)(\.\w+)?(-\d+-of-\d+)?'
            || '(\.\w+)?\.(safetensors|bin|h5|msgpack)(\.index(\.\w+)?\.json)?$') AS is_pretrained,
        is_pretrained OR (holds = 'model' AND regexp_matches(name,
            '\.(gguf|onnx|ort|tflite|ot|distcp|metadata|mlmodel|mil|espresso\.net)$|-\d{5}-of-\d{5}'
            || '|^(consolidated|mp_rank_|model_optim_rng|openvino_|open_clip_|saved_model\.pb|(model|weights)\.)'
        )) AS has_usual_name
    FROM named LEFT JOIN stored.live_artifacts AS artifacts ON artifacts.path = coalesce(artifact, named.path)
    WHERE named.path NOT IN (FROM named_blobs)
),
-- The folders that have weights with a usual name, themselves or in a subfolder for another format.
weight_folders AS (
    SELECT home AS folder, bool_or(is_pretrained AND home = folder) AS is_pretrained
    FROM (
        SELECT folder, is_pretrained,
            unnest([folder, nullif(regexp_replace(folder, '/OTHER_FORMATS$', ''), folder)]) AS home
        FROM entries WHERE has_usual_name
    )
    WHERE home IS NOT NULL GROUP BY home
)
