-- A revision in a Hugging Face cache, which may hold weights without their config.
SELECT folder AS model, 1 AS reach,
    replace(regexp_extract(folder, '/models--([^/]+)/snapshots/[^/]+$', 1), '--', '/') AS name, fault
FROM (
    SELECT folder, NULL AS fault FROM weight_folders
    UNION ALL
    -- A config alone is usual, since AutoConfig and AutoTokenizer fetch no more.
    SELECT folder, 'its download did not finish, and it has no weights'
    FROM (SELECT *, split_part(folder, '/snapshots/', 1) AS repository FROM entries WHERE contains(folder, '/models--'))
    SEMI JOIN (FROM entries WHERE ends_with(entries.name, '.incomplete')) AS part ON part.folder = repository || '/blobs'
    QUALIFY name = 'config.json' AND count(*) FILTER (holds = 'model') OVER (PARTITION BY repository) = 0
    UNION ALL
    SELECT folder, NULL FROM entries
    SEMI JOIN (SELECT regexp_replace(folder, '/[^/]*$', '') AS folder FROM weight_folders) USING (folder)
    WHERE entries.name = 'model_index.json'
)
WHERE contains(folder, '/snapshots/') AND name <> ''
