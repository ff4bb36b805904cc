-- The model files that a crawl found added, modified, moved or removed.
-- $crawl = last: the crawl's number
SELECT change, path, moved_from
FROM changes
WHERE crawl_id = coalesce(nullif($crawl::VARCHAR, 'last')::BIGINT, last_crawl())
ORDER BY change, path
