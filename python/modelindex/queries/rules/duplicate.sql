-- A model that is a copy of another file.
-- severity: note
--
-- ## What it finds
-- Different files with an equal `sha256` (after `crawl --checksum`), or zips whose members all have equal names, sizes
-- and CRCs. The oldest is taken for the original, and each other copy is a finding. Links to one file are no copies.
-- A model with weights in other files is left out, since equal programs may have different weights. So are models
-- with equal weights and different code: `modelindex query same-weights` lists those.
--
-- ## Why it matters
-- Copies cost storage and backup time.
--
-- ## Remedy
-- Delete the copy, or replace it with a link.
WITH one_name_each AS (
    SELECT coalesce(content_fingerprint, sha256) AS content, min(path) AS path, min(modified_at) AS modified_at,
        min(size_bytes) AS size_bytes
    FROM artifacts
    WHERE content IS NOT NULL AND status = 'ok'
      AND path NOT IN (SELECT artifact FROM files WHERE role = 'companion' AND artifact IS NOT NULL)
      AND path NOT IN (SELECT path FROM metadata WHERE key = 'external_key_count')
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
    if(contains(path, '!/'), 'drop it from the archive, if it need not be there', 'delete it, or replace it with a link') AS fix
FROM one_name_each JOIN originals USING (content)
WHERE path <> original
