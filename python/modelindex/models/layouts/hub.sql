-- A revision in a Hugging Face cache, which may hold weights without their config.
SELECT folder AS model, 1 AS reach,
    replace(regexp_extract(folder, '/models--([^/]+)/snapshots/[^/]+$', 1), '--', '/') AS name
FROM (
    SELECT folder FROM weight_folders
    UNION ALL
    SELECT folder FROM entries
    SEMI JOIN (SELECT regexp_replace(folder, '/[^/]*$', '') AS folder FROM weight_folders) USING (folder)
    WHERE entries.name = 'model_index.json'
)
WHERE contains(folder, '/snapshots/') AND name <> ''
