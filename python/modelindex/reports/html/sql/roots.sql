-- The roots that hold files now, without those that lie within another.
WITH crawled AS (SELECT DISTINCT rtrim(unnest(roots), '/') || '/' AS folder FROM crawls WHERE command = 'crawl')
SELECT if(folder = '/', folder, rtrim(folder, '/')) AS root
FROM crawled
WHERE NOT EXISTS (
    FROM crawled AS above WHERE above.folder <> crawled.folder AND starts_with(crawled.folder, above.folder)
)
  AND EXISTS (FROM files WHERE starts_with(path || '/', folder))
ORDER BY root
