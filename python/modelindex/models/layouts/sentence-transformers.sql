-- A transformers folder whose modules.json names further modules, such as 2_Dense/. A cache fetches those on demand.
SELECT model, 2 AS reach,
    if(module = '' OR configs.folder IS NOT NULL OR regexp_matches(model, '/models--[^/]+/snapshots/'), NULL,
        format('its module {} has no config.json', module)) AS fault
FROM (
    SELECT folder AS model, unnest(string_split(coalesce(settings['components'], ''), ' ')) AS module
    FROM entries SEMI JOIN weight_folders USING (folder) WHERE name = 'modules.json'
)
LEFT JOIN (SELECT folder FROM entries WHERE name = 'config.json' UNION ALL FROM unentered) AS configs
    ON configs.folder = model || '/' || module
