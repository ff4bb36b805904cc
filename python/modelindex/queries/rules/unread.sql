-- A model, archive or folder that could not be read, so nothing is known of it.
-- severity: error
--
-- ## What it finds
-- A model or a file with a model's suffix that the system would not give (`unreadable`) or that is past one of the
-- stated limits (`refused`), and a folder or archive that could not be listed.
--
-- ## Why it matters
-- No other rule can see what is in there, and what was not read must not pass as clean.
--
-- ## Remedy
-- Give the crawl's user access, or repair the link or the mount: the next crawl tries again. Leave out what is not
-- meant to be read with `crawl --exclude`.
SELECT
    path,
    if(status = 'refused', 'it was refused: ', 'it could not be read: ') || error AS message,
    CASE status
        WHEN 'refused' THEN 'look at it by other means, then waive it or leave it out with `crawl --exclude`'
        ELSE 'make it readable and crawl again, or leave it out with `crawl --exclude`'
    END AS fix
FROM artifacts
WHERE status IN ('unreadable', 'refused')
UNION ALL
SELECT
    path,
    'models in it would go unseen: ' || note,
    'make it readable and crawl again, or leave it out with `crawl --exclude`'
FROM files
WHERE unread AND role <> 'artifact'
