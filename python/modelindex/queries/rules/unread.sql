-- A model, archive or folder that could not be read, so nothing is known of it.
-- severity: error
--
-- ## What it finds
-- A model or a file with a model's suffix that the system would not give (`unreadable`) or that is past one of the
-- stated limits (`refused`); a folder or archive that could not be listed; a lost mount; and a root that has lost most
-- of its models at once. A symlink to a folder outside the roots that was not followed is a note, and a warning when
-- `check` is given paths. An archive that is encrypted, past a limit or damaged is a note if no model was seen in it and
-- its path speaks of data, not of models.
--
-- ## Example
-- A folder that only its owner may list, or an encrypted `models.zip`.
--
-- ## Why it matters
-- No other rule can see what is in there, and what was not read must not pass as clean.
--
-- ## Remedy
-- Give the crawl's user access, or repair the link or the mount: the next crawl tries again. Leave out what is not
-- meant to be read with `--exclude PATH`, which also removes its rows. An archive is excluded as a whole.
WITH roots AS (SELECT DISTINCT unnest(roots) AS path FROM crawls WHERE command = 'crawl'),
words AS (SELECT on_paths, if(on_paths, 'check', 'crawl') AS command FROM policy.settings),
data_archives AS (
    SELECT path FROM files
    WHERE unread AND role = 'archive' AND error_kind IN ('limit', 'unsupported', 'truncated', 'corrupt')
      AND regexp_matches(lower(path), '/(datasets?(--[^/]*)?|corpora)/|[^a-z]((raw|meta)?data(sets?)?|corpus|images?|imagenet'
          || '|photos|audio|videos?|annotations|labels|logs?|train|val|valid|csv|jsonl)[^a-z/][^/]*$')
      AND NOT regexp_matches(lower(parse_filename(path)), 'model|weights|checkpoint|ckpt|\.(apk|aab|ipa|mar|nemo)$')
      AND path NOT IN (SELECT split_part(path, '!/', 1) FROM artifacts WHERE kind IS DISTINCT FROM 'data')
),
unseen (path, message, remedy, severity) AS (
    SELECT path, 'it was refused: ' || error, 'look at it by other means and waive it', 'error'
    FROM artifacts WHERE status = 'refused'
    UNION ALL
    SELECT path, 'it could not be read: ' || error, 'make it readable and ' || command || ' again', 'error'
    FROM artifacts, words WHERE status = 'unreadable'
    UNION ALL
    SELECT path, 'models in it would go unseen: ' || note, 'make it readable and ' || command || ' again',
        if(path IN (FROM data_archives), 'note', 'error')
    FROM files, words WHERE unread AND role <> 'artifact'
    UNION ALL
    SELECT
        path, 'it is a symlink to the folder ' || link_target || ', and was not entered',
        'enter it with `' || command || ' --follow-links`',
        if(on_paths, 'warning', 'note')
    FROM (FROM files ANTI JOIN roots USING (path)), words
    WHERE role = 'skipped' AND link_target IS NOT NULL AND NOT unread
)
SELECT
    path,
    message,
    remedy || CASE
        WHEN split_part(path, '!/', 1) IN (FROM roots) THEN if(on_paths, '', ', or drop it with `modelindex forget ROOT`')
        WHEN contains(path, '!/') THEN ', or leave its archive out with `' || command || ' --exclude ARCHIVE`'
        ELSE ', or leave it out with `' || command || ' --exclude PATH`'
    END AS fix,
    severity
FROM unseen, words
