-- Each folder with the models at or above it: four levels at most, and within one archive.
enclosures AS (
    SELECT folder, model, reach, substr(folder, length(model) + 1) AS below
    FROM (
        SELECT folder, unnest([folder, up1, up2, up3, up4]) AS model
        FROM (
            SELECT folder, regexp_replace(folder, '/[^/]*[^/!]$', '') AS up1,
                regexp_replace(up1, '/[^/]*[^/!]$', '') AS up2, regexp_replace(up2, '/[^/]*[^/!]$', '') AS up3,
                regexp_replace(up3, '/[^/]*[^/!]$', '') AS up4
            FROM (SELECT folder FROM entries UNION SELECT model FROM layouts)
        )
    ) JOIN (SELECT model, max(reach) AS reach FROM layouts GROUP BY model) USING (model)
), placed AS (
    SELECT *, regexp_matches(below, '^/OTHER_FORMATS(/|$)') AS is_other_format FROM enclosures
), parts_of_others AS (
    SELECT folder AS model FROM placed GROUP BY folder
    HAVING max(reach) > max(reach) FILTER (below = '') OR (bool_or(below = '') AND bool_or(is_other_format))
),
-- The nearest of those models.
homes AS (
    SELECT folder, max(model) AS model, arg_max(reach, length(model)) AS reach,
        arg_max(is_other_format OR below = '', length(model)) AS is_near
    FROM placed ANTI JOIN parts_of_others USING (model) GROUP BY folder
), claimed AS NOT MATERIALIZED (
    SELECT entries.*,
        (reach = 3 AND holds = 'model') OR (has_usual_name AND (reach = 2 OR is_near)) IS TRUE AS is_taken,
        CASE
            WHEN is_taken THEN model
            -- Any other model file is a model by itself, and numbered shards are one under the name of the first.
            WHEN holds = 'model' THEN regexp_replace(coalesce(artifact, path), '-\d{5}(-of-\d{5}[^/]*)$', '-00001\1')
            ELSE model
        END AS model
    FROM entries LEFT JOIN homes USING (folder)
),
-- Loose training state goes with the one model of its stem, or of its folder.
loose AS (
    FROM claimed WHERE model IS NULL AND holds = 'training_state'
), neighbours AS (
    SELECT place, min(model) AS model
    FROM (
        SELECT model, unnest([folder, folder || '/' || split_part(name, '.', 1) || '.']) AS place
        FROM claimed SEMI JOIN loose USING (folder) WHERE holds = 'model'
    )
    GROUP BY place HAVING min(model) = max(model)
), members AS NOT MATERIALIZED (
    SELECT * REPLACE (if(ends_with(model, '!'), model[:-2], model) AS model),
        CASE
            WHEN holds = 'training_state' THEN holds
            WHEN artifact IS NOT NULL AND regexp_matches(path, '\.index(\.\w+)?\.json$') THEN 'config'
            WHEN is_taken OR holds = 'model' THEN 'weights'
            WHEN regexp_matches(name, 'token|vocab|^merges\.|^(spiece|sentencepiece.*)\.model$|\.spm$|^chat_template')
                THEN 'tokenizer'
            WHEN regexp_matches(name, 'config.*\.(json|yaml|pbtxt)$|^(MLmodel|(model_index|modules|params)\.json)$'
                || '|\.index(\.\w+)?\.json$') THEN 'config'
            ELSE 'other'
        END AS part
    FROM (
        FROM claimed WHERE model IS NOT NULL
        UNION ALL
        SELECT state.* REPLACE (coalesce(namesake.model, sole.model) AS model)
        FROM loose AS state
        LEFT JOIN neighbours AS namesake ON namesake.place = folder || '/' || split_part(name, '.', 1) || '.'
        LEFT JOIN neighbours AS sole ON sole.place = folder
        WHERE coalesce(namesake.model, sole.model) IS NOT NULL
    )
)
