-- A model whose bytes are wrong, or whose weights are missing or do not fit.
-- severity: error
--
-- ## What it finds
-- Every artifact with the status `damaged`: a truncated or corrupt file, one whose line ends were converted, a program
-- whose weight files are absent or belong to another model, or a failed download: a Git LFS pointer, a server's error
-- text, or an empty or all-zero file under a model's name. Changed bytes inside weights show only with `--checksum`,
-- and only in zips.
--
-- ## Example
-- A checkpoint whose save was killed halfway, or a .onnx in a clone that was made without Git LFS.
--
-- ## Why it matters
-- The model will not load. Paddle is worse: it loads and runs a model whose last tensor is truncated.
--
-- ## Remedy
-- Copy or export the model again. If the crawl meets checkpoints while they are being written, set `grace-period` in
-- the policy.
SELECT
    path,
    error AS message,
    CASE
        WHEN error_kind = 'lfs-pointer' THEN 'run `git lfs pull` in its repository'
        WHEN error_kind IN ('missing-companion', 'wrong-companion')
            THEN 'put the weights that were exported with it beside it, or export the model again'
        WHEN error_kind = 'placeholder' THEN 'download it again, and check the address and your access to it'
        WHEN error_kind = 'line-ends'
            THEN 'copy it again in binary mode; in Git, mark its suffix as `binary` in .gitattributes'
        WHEN error_kind = 'zip-layout'
            THEN 'use the file as torch saved it, or zip it with every member in one top folder'
        -- A row of warehouse format 1.
        WHEN error_kind IS NULL THEN 'fetch or export it again with all its files; the next crawl gives closer advice'
        ELSE 'copy it again from its source, or export it again'
    END AS fix
FROM artifacts
-- `incomplete` reports a missing shard, once for its model.
WHERE status = 'damaged' AND NOT coalesce(
    error_kind = 'missing-companion' AND format IN ('safetensors', 'gguf', 'torch_checkpoint'), false
)
