facts AS NOT MATERIALIZED (
    SELECT entry, error, architecture, dtype, weight_bytes, epoch, step, learning_rate, base_model, license, layer_count,
        vocabulary_size, if(kind IS NULL, parameter_count, model_parameter_count) AS parameters,
        -- Each shard that is there says that another is missing.
        if(error_kind = 'missing-companion' AND format IN ('safetensors', 'gguf', 'torch_checkpoint'), 'incomplete',
            status) AS status
    FROM stored.live_artifacts
),
-- Most models are one file, and need none of the work below.
several AS (
    SELECT model FROM members WHERE path <> model UNION SELECT model FROM layouts
), single AS (
    FROM members ANTI JOIN several USING (model) LEFT JOIN facts USING (entry)
), grouped AS NOT MATERIALIZED (
    FROM members SEMI JOIN several USING (model)
), weights AS (
    SELECT model, path, artifact, folder, name, format, owner, modified_at, facts.*
    FROM grouped LEFT JOIN facts USING (entry) WHERE part = 'weights'
),
-- A variant is one format and precision of a component's weights, with all its shards.
variants AS (
    SELECT model, folder,
        -- `unet_ema/`, `onnx/` and DeepSpeed's `global_step9/` hold the weights of another folder again.
        regexp_replace(substr(folder, length(model) + 2),
            '[_-]ema$|(^|/)(OTHER_FORMATS|global_step\d+|pytorch_model\w*)(/.*)?$', '')
            || regexp_extract(name, '^(model_\d+\.)') AS component,
        regexp_replace(name, '-\d{5}-of-\d{5,6}|(^consolidated)\.\d\d|mp_rank_\d+', '\1') AS variant,
        -- An export for ONNX has a file for each half of the model.
        regexp_extract(name, '^(encoder|decoder|vision|text)_') AS half,
        min(format) AS format, arg_max(dtype, (weight_bytes, dtype)) AS dtype,
        if(count(parameters) = count(*), sum(parameters), NULL) AS parameters,
        if(count(weight_bytes) = count(*), sum(weight_bytes), NULL) AS weight_bytes,
        max(layer_count) AS layer_count, max(vocabulary_size) AS vocabulary_size
    FROM weights WHERE artifact IS NULL GROUP BY model, folder, component, variant, half
), ranked AS (
    SELECT *, (parameters IS NULL)::INT * 8 + starts_with(variant, 'adapter_')::INT * 4 + CASE
        WHEN format = 'safetensors' THEN 0 WHEN starts_with(format, 'torch_') THEN 1 WHEN half = '' THEN 2 ELSE 3
    END AS rank
    FROM variants
),
-- Of each component, the variant that a loader takes by default.
chosen AS (
    FROM ranked QUALIFY rank = min(rank) OVER (PARTITION BY model, component) AND row_number() OVER (
        PARTITION BY model, component, half
        ORDER BY rank, NOT contains(variant, 'model'), length(variant), length(folder), variant, folder
    ) = 1
), totals AS (
    SELECT model, arg_max(format, (coalesce(weight_bytes, 0), format)) AS format,
        arg_max(dtype, (weight_bytes, dtype)) AS dtype,
        if(count(parameters) = count(*), sum(parameters), NULL)::BIGINT AS parameter_count,
        if(count(weight_bytes) = count(*), sum(weight_bytes), NULL)::BIGINT AS weight_bytes,
        min(CASE
            WHEN starts_with(variant, 'adapter_') OR parameters IS NULL THEN NULL
            -- The code of these architectures adds rows of its own to the embedding.
            WHEN stated['vocabulary']::BIGINT <> vocabulary_size
                AND NOT regexp_matches(coalesce(stated['architecture'], ''), '(?i)^(mllama|moshi|csm|kyutai|molmo)') THEN format(
                '{} gives a vocabulary of {:,}, and the embedding in {} has {:,} rows',
                config, stated['vocabulary']::BIGINT, variant, vocabulary_size)
            WHEN stated['layers']::BIGINT <> layer_count
                THEN format('{} gives {} layers, and {} has {}', config, stated['layers'], variant, layer_count)
        END) AS misfit
    FROM chosen LEFT JOIN (
        SELECT folder, settings AS stated, substr(path, length(model) + 2) AS config
        FROM grouped WHERE name = 'config.json'
    ) USING (folder)
    GROUP BY model
), sizes AS (
    SELECT model, sum(size_bytes)::BIGINT AS size_bytes FROM (SELECT DISTINCT model, file_id, size_bytes FROM grouped)
    GROUP BY model
), found AS (
    SELECT model, min(nullif(status, 'ok')) AS status, arg_min(error, (status, path)) AS error,
        min(architecture) AS architecture, max(epoch) AS epoch, max(step) AS step, max(learning_rate) AS learning_rate,
        min(base_model) AS base_model, min(license) AS license, min(owner) AS owner, max(modified_at) AS modified_at
    FROM weights GROUP BY model
),
-- What the other files say. Those in the model's own folder come first.
stated AS (
    SELECT model, arg_min(settings['architecture'], place) AS architecture,
        arg_min(settings['base_model'], place) AS base_model, arg_min(settings['loaded_from'], place) AS loaded_from,
        arg_min(settings['license'], place) AS license, max(settings['epoch']::DOUBLE) AS epoch,
        max(settings['step']::BIGINT) AS step, max(learning_rate) FILTER (part = 'training_state') AS learning_rate,
        min(owner) AS owner, max(modified_at) AS modified_at,
        min(substr(path, length(model) + 2) || ' ' || settings['fault'])
            FILTER (part = 'tokenizer' AND (folder = model OR contains(parse_filename(folder), 'tokenizer'))) AS tokenizer_fault
    FROM (
        SELECT *, (folder <> model)::INT || lower(substr(path, length(model) + 2)) AS place
        FROM grouped LEFT JOIN facts USING (entry) WHERE part <> 'weights'
    )
    GROUP BY model
), known AS (
    SELECT regexp_replace(coalesce(homes.model, layouts.model), '!$', '') AS model,
        arg_min(layout, rank) FILTER (coalesce(homes.model, layouts.model) = layouts.model) AS layout,
        min(name) AS name,
        min(ltrim(substr(layouts.model, length(homes.model) + 1) || ': ', '/: ') || fault) AS fault
    FROM layouts LEFT JOIN homes ON homes.folder = layouts.model GROUP BY ALL
), roots AS (
    SELECT list(DISTINCT rtrim(replace(root, '!/', '/'), '/') || '/') AS roots
    FROM (SELECT unnest(roots) AS root FROM crawls)
), gathered AS (
    SELECT model, name, coalesce(layout, 'file') AS layout, totals.* EXCLUDE (model), size_bytes, found, stated,
        coalesce(fault, if(found.model IS NULL AND layout <> 'mlflow', 'it has no weights', misfit),
            stated.tokenizer_fault) AS lack,
        -- A folder of which only some files were named is not judged.
        CASE WHEN lack IS NOT NULL
            AND list_bool_or([starts_with(replace(model, '!/', '/') || '/', root) FOR root IN roots])
            THEN lack END AS flaw
    FROM sizes LEFT JOIN totals USING (model) LEFT JOIN found USING (model) LEFT JOIN stated USING (model)
    LEFT JOIN known USING (model), roots
)
-- A name in a Hugging Face cache starts with the repository. One that every run uses comes with the folder above it.
SELECT * REPLACE (coalesce(name, CASE WHEN contains(model, '/snapshots/') THEN nullif(replace(
    regexp_extract(model, '/models--([^/]+)/snapshots/[^/]+/', 1), '--', '/'), '') || regexp_extract(model, '/snapshots/[^/]+(/.*)', 1)
END, regexp_extract(model, '(?:[^/]+/(?:(?:checkpoints|weights)/)?(?:\d+|final|artifacts'
    || '|\w*model|best|last|latest|(?:checkpoint|epoch|(?:global_)?step)[-_=]?\d[^/]*)(?:\.[^/]*)?|[^/]*)$')) AS name)
FROM (
    SELECT model, name, layout, format, parameter_count, dtype, weight_bytes, size_bytes,
        coalesce(found.status, if(flaw IS NULL, 'ok', 'incomplete')) AS status,
        coalesce(found.error, flaw) AS error,
        coalesce(stated.architecture, found.architecture) AS architecture,
        coalesce(stated.epoch, found.epoch) AS epoch,
        coalesce(stated.step, found.step,
            TRY_CAST(regexp_extract(model, '(?:/checkpoint-|[/_]step[-_]?)(\d+)$', 1) AS BIGINT)) AS step,
        coalesce(stated.learning_rate, found.learning_rate) AS learning_rate,
        coalesce(stated.base_model, found.base_model, nullif(stated.loaded_from, coalesce(name, ''))) AS base_model,
        coalesce(stated.license, found.license) AS license,
        coalesce(found.owner, stated.owner) AS owner,
        coalesce(found.modified_at, stated.modified_at) AS modified_at
    FROM gathered
    UNION ALL
    SELECT model, NULL, 'file', format, parameters, dtype, weight_bytes, size_bytes, status, error, architecture, epoch,
        step, learning_rate, base_model, license, owner, modified_at
    FROM single
)
