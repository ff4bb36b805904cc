-- A file that was expected to be a model, but is of no format that modelindex knows.
-- severity: warning
--
-- ## What it finds
-- A .pt, .pth, .ckpt or .jit file that is neither a model nor recognisably a damaged one: an error message that was
-- saved in its place, an encrypted model, or another program's file. It is a warning for a file that was given by
-- name, and a note for one that was met in a folder. Small .pth files in folders are left alone, as Python keeps its
-- search paths in them. Any other file that `check` is given by name, and that is no model, is a note.
--
-- Suffixes that only models use, such as .ptl and .onnx, need no such doubt: those files are `damaged`.
--
-- ## Example
-- A `model.pt` that a release pipeline has encrypted.
--
-- ## Why it matters
-- No other rule looks at such a file, so a publishing gate would let it through unchecked.
--
-- ## Remedy
-- Download or export it again. Waive the finding if the file is meant to be what it is.
WITH others AS (
    SELECT path, size_bytes, root IS NOT NULL AS is_named,
        list_bool_or([ends_with(lower(path), suffix) FOR suffix IN likely])
            AND NOT contains(path, '/._') AS is_expected
    FROM files LEFT JOIN policy.roots ON root = path,
        (SELECT list(suffix) AS likely FROM suffixes WHERE trust = 'likely')
    WHERE role = 'other' AND NOT unread
)
SELECT
    path,
    'its content is of no known model format, so it was not checked' AS message,
    'if it should be a model, download or export it again' AS fix,
    if(is_named AND is_expected, 'warning', 'note') AS severity
FROM others, policy.settings
WHERE if(is_named, is_expected OR on_paths, is_expected AND NOT (ends_with(path, '.pth') AND size_bytes < 16384))
