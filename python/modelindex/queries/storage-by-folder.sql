-- Storage by folder, like `du`. A folder's row leaves out the subfolders that have their own.
-- $depth = 1: how many levels below a root
WITH held AS (
    SELECT *, regexp_replace(path, '/[^/]*$', '') AS parent FROM saved_query('stored-files')
), levels AS (
    SELECT parent, names, unnest(range(1, len(names) + 1)) AS level
    FROM (SELECT parent, string_split(parent, '/') AS names FROM held GROUP BY parent)
), folders AS (
    SELECT parent, array_to_string(any_value(names)[:min(level) + $depth::INTEGER], '/') AS folder
    FROM levels WHERE array_to_string(names[:level], '/') IN (SELECT rtrim(unnest(roots), '/') FROM crawls)
    GROUP BY parent
)
SELECT
    coalesce(folder, parent) AS folder,
    count(DISTINCT model) FILTER (part = 'weights') AS models, count(*) AS files, sum(size_bytes)::BIGINT AS size_bytes,
    coalesce(sum(size_bytes) FILTER (part = 'weights'), 0)::BIGINT AS weight_bytes,
    coalesce(sum(size_bytes) FILTER (part = 'training_state'), 0)::BIGINT AS training_state_bytes
FROM held LEFT JOIN folders USING (parent)
GROUP BY ALL
ORDER BY size_bytes DESC, folder
