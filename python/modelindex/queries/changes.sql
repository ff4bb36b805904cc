-- The models that a crawl found added, modified or removed.
-- $crawl = last: the crawl's number
SELECT change, path
FROM changes
WHERE crawl_id = coalesce(nullif($crawl::VARCHAR, 'last')::BIGINT, last_crawl())
ORDER BY change, path
