-- A revision in a Hugging Face cache, which may hold weights without their config.
SELECT folder AS model, 1 AS reach, replace(regexp_extract(folder, '/models--([^/]+)/snapshots/[^/]+$', 1), '--', '/') AS name
FROM (SELECT folder FROM weight_folders UNION ALL SELECT regexp_replace(folder, '/[^/]*$', '') FROM weight_folders
    SEMI JOIN (FROM entries WHERE name = 'model_index.json') AS pipeline ON pipeline.folder = regexp_replace(weight_folders.folder, '/[^/]*$', ''))
WHERE name <> ''
