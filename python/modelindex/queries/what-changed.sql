-- What differs in each model that a crawl found modified.
-- $crawl = last: the crawl's number
-- $path = *: a glob for the models' paths
SELECT path, aspect, name, change, before, after
FROM differences
WHERE crawl_id = coalesce(nullif($crawl::VARCHAR, 'last')::BIGINT, last_crawl()) AND regexp_matches(path, $path)
ORDER BY path, aspect, name
