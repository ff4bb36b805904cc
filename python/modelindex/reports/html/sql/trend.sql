-- The whole fleet after each crawl that is still kept. The table `crawls` counts only what lies under a crawl's roots.
WITH
    events AS (
        SELECT identity, is_model, size_bytes, unnest([born, died]) AS crawl_id, unnest([1, -1]) AS step FROM holdings
    ),
    -- A file takes room from when it gets its first name until it loses its last.
    by_file AS (
        SELECT
            crawl_id, is_model, size_bytes,
            sum(step) AS gained,
            sum(gained) OVER (PARTITION BY identity, is_model, size_bytes ORDER BY crawl_id) AS names
        FROM events WHERE crawl_id IS NOT NULL GROUP BY identity, is_model, size_bytes, crawl_id
    ),
    by_crawl AS (
        SELECT
            crawl_id,
            sum(gained) FILTER (is_model) AS more_models,
            sum(size_bytes::HUGEINT * (sign(names) - sign(names - gained))) AS more_bytes
        FROM by_file GROUP BY crawl_id
    )
SELECT {
    id: crawl_id,
    'at': epoch_ms(finished_at) // 1000,
    models: coalesce(sum(more_models) OVER (ORDER BY crawl_id), 0),
    bytes: coalesce(sum(more_bytes) OVER (ORDER BY crawl_id), 0),
    -- The first crawl finds the fleet, and would dwarf every real change.
    added: if(crawl_id = 1, 0, added),
    modified: modified,
    removed: removed
}
FROM crawls LEFT JOIN by_crawl USING (crawl_id)
QUALIFY crawl_id >= $first
ORDER BY crawl_id
