-- A pipeline: model_index.json names the components, each in a subfolder. A cache holds only those that were asked for.
WITH pipelines AS (
    SELECT folder AS model, settings, unnest(string_split(coalesce(settings['components'], ''), ' ')) AS component
    FROM entries WHERE name = 'model_index.json'
)
SELECT model, 2 AS reach,
    CASE
        WHEN settings['fault'] IS NOT NULL THEN 'model_index.json ' || settings['fault']
        WHEN component = '' OR model || '/' || component IN (FROM unentered) THEN NULL
        WHEN weights.folder IS NULL AND (configs.folder IS NOT NULL OR NOT is_cached)
            THEN format('its component {} has no weights', component)
        WHEN weights.folder IS NOT NULL AND configs.folder IS NULL AND weights.is_pretrained
            THEN format('its component {} has no config.json', component)
    END AS fault
FROM (SELECT *, regexp_matches(model, '/models--[^/]+/snapshots/') AS is_cached FROM pipelines)
LEFT JOIN weight_folders AS weights ON weights.folder = model || '/' || component
LEFT JOIN (SELECT folder FROM entries WHERE name = 'config.json') AS configs
    ON configs.folder = model || '/' || component
QUALIFY NOT is_cached OR component = '' OR count(weights.folder) OVER (PARTITION BY model) > 0
