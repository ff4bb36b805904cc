-- What is damaged or could not be read, and why.
SELECT path, status, error AS cause FROM artifacts WHERE status <> 'ok'
UNION ALL
SELECT path, role, note FROM files WHERE role = 'skipped' OR unread
ORDER BY path
