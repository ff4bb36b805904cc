-- A file whose suffix promises one format, and whose content is another.
-- severity: error
--
-- ## What it finds
-- Content that the loader for its suffix refuses: a checkpoint named .ptl, .pte, .onnx or .safetensors, HDF5 named
-- .keras, a compressed file or an archive under a model's own suffix. The finding says what the file is, and which
-- loader takes it. It is a warning for .pt, .pth and .ckpt, which people give to many things. Suffixes such as .pkl,
-- .h5 and .bin promise too little to be judged.
--
-- ## Example
-- `torch.save(net.state_dict(), "net.onnx")` is a finding. TorchScript named .pt is not, as `torch.load` takes it.
--
-- ## Why it matters
-- The loader's own error, such as "invalid load key" or "header too large", reads as if the file were corrupt.
--
-- ## Remedy
-- Export the model to the format that was meant, or rename the file and load it as what it is.
WITH contents AS (
    SELECT path, format, compression FROM artifacts WHERE status = 'ok'
    UNION ALL
    SELECT path, note || ' archive', NULL FROM files WHERE role = 'archive' AND NOT unread
), promises AS (
    SELECT suffix, calls[1] AS loader, suffix IN ('.pt', '.pth', '.ckpt', '.pth.tar') AS is_loose
    FROM suffixes JOIN formats USING (format)
    WHERE trust IN ('likely', 'certain')
), named AS (
    SELECT *, regexp_extract(lower(path[-24:]), '(?:/([a-z]+_model\.bin)|(\.pth\.tar|\.\w+))$', ['name', 'end']) AS last
    FROM contents
)
SELECT
    path,
    format('it is {}{}, which {} does not take', format, coalesce(' compressed with ' || compression, ''), loader)
        AS message,
    CASE
        WHEN compression IS NOT NULL OR ends_with(format, ' archive') THEN 'unpack it, or give it a suffix that says so'
        ELSE concat('rename it', ' to ' || own_suffix, ' and load it with ' || calls[1], ', or export it as meant')
    END AS fix,
    if(is_loose, 'warning', 'error') AS severity
FROM named
JOIN promises ON suffix = last.name || last.end
LEFT JOIN formats USING (format)
WHERE (compression IS NOT NULL OR NOT list_contains(coalesce(calls, []), loader))
    -- The manuals of these formats use such names.
    AND NOT (suffix = '.pt' AND format = 'torch_package' OR suffix = '.ckpt' AND format = 'tf_checkpoint')
    AND NOT (suffix = '.pth.tar' AND ends_with(format, ' archive'))
