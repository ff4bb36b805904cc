-- Each stored file once, with its model: the sizes add up to `du --apparent-size`, but for folders that were not entered.
-- Of a file's hard links and symlinks, the first that belongs to a model stands for all. An archive counts as a whole.
SELECT path, size_bytes, modified_at, owner, model, coalesce(part, if(role = 'archive', 'archive', 'other')) AS part
FROM files LEFT JOIN model_files USING (path)
WHERE size_bytes IS NOT NULL AND NOT contains(path, '!/')
QUALIFY row_number() OVER (PARTITION BY coalesce(file_id, path) ORDER BY model IS NULL, path) = 1
