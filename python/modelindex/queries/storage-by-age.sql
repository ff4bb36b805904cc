-- Storage by the time since each file was written, as of the last crawl.
WITH aged AS (
    SELECT *, (SELECT epoch(max(finished_at)) FROM crawls) - epoch(modified_at) AS seconds FROM saved_query('stored-files')
)
SELECT
    CASE
        WHEN seconds < 7 * 86400 THEN 'under a week' WHEN seconds < 30 * 86400 THEN '1 week to 1 month'
        WHEN seconds < 91 * 86400 THEN '1 to 3 months' WHEN seconds < 365 * 86400 THEN '3 to 12 months'
        ELSE 'over a year'
    END AS age,
    count(DISTINCT model) FILTER (part = 'weights') AS models, count(*) AS files, sum(size_bytes)::BIGINT AS size_bytes,
    coalesce(sum(size_bytes) FILTER (part = 'weights'), 0)::BIGINT AS weight_bytes,
    coalesce(sum(size_bytes) FILTER (part = 'training_state'), 0)::BIGINT AS training_state_bytes
FROM aged
GROUP BY ALL
ORDER BY min(seconds)
