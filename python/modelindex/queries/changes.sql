-- The models that a crawl found added, modified, moved or removed.
-- $crawl = last: the crawl's number
SELECT change, changes.path, before.path AS moved_from
FROM stored.changes LEFT JOIN stored.artifacts AS before ON before.entry = previous_entry AND change = 'moved'
WHERE crawl_id = coalesce(nullif($crawl::VARCHAR, 'last')::BIGINT, last_crawl()) AND crawl_id <= last_crawl()
ORDER BY change, changes.path
