-- A model that is a copy of another file.
-- severity: note
--
-- ## What it finds
-- Different files with an equal `sha256` (after `crawl --checksum`), or zips whose members all have equal names, sizes
-- and CRCs. The oldest is taken for the original, and each other copy is a finding. Links to one file are no copies.
-- A model with weights in other files is a copy only if those are equal too. Models with equal weights and different
-- code are left out: `modelindex query same-weights` lists those.
--
-- ## Why it matters
-- Copies cost storage and backup time.
--
-- ## Remedy
-- Delete the copy, or replace it with a link.
WITH companions AS (
    SELECT artifact AS path, sum(size_bytes) AS companion_bytes FROM files WHERE role = 'companion' GROUP BY artifact
), one_name_each AS (
    SELECT coalesce(content_fingerprint, sha256) AS content, min(path) AS path, min(modified_at) AS modified_at,
        min(size_bytes + coalesce(companion_bytes, 0))::BIGINT AS size_bytes
    FROM artifacts LEFT JOIN companions USING (path)
    WHERE content IS NOT NULL AND status = 'ok'
    GROUP BY content, coalesce(file_id, path)
), originals AS (
    SELECT content, min({in_archive: contains(path, '!/'), modified_at: modified_at, path: path}).path AS original
    FROM one_name_each
    GROUP BY content
    HAVING count(*) > 1
)
SELECT
    path,
    'it has the same content as ' || original || '; removing it saves ' || format_bytes(size_bytes) AS message,
    CASE
        WHEN contains(path, '!/') THEN 'drop it from the archive, if it need not be there'
        ELSE 'delete it, or replace it with a link'
    END AS fix
FROM one_name_each JOIN originals USING (content)
WHERE path <> original
