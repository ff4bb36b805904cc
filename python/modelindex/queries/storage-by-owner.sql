-- Storage by the owner of the files.
SELECT
    owner,
    count(DISTINCT model) FILTER (part = 'weights') AS models, count(*) AS files, sum(size_bytes)::BIGINT AS size_bytes,
    coalesce(sum(size_bytes) FILTER (part = 'weights'), 0)::BIGINT AS weight_bytes,
    coalesce(sum(size_bytes) FILTER (part = 'training_state'), 0)::BIGINT AS training_state_bytes
FROM saved_query('stored-files')
GROUP BY ALL
ORDER BY size_bytes DESC, owner
