-- A model that skipped its framework's step of optimizing for inference.
-- severity: warning
--
-- ## What it finds
-- - A lite model with neither the `mobile_optimized` tag on its root module nor prepacked weights. Prepacked weights
--   count because torch 1.6 wrote no tag, and freezing or wrapping an optimized module drops it. A model that was
--   prepared for Vulkan, Metal, NNAPI or another backend counts as optimized.
-- - Plain TorchScript likewise, as a note: servers run it as it is. It is a warning under a target that has
--   `mobile = true`, or for a `torch-lite` runtime. One with only an optimized submodule is always a note.
-- - A .pte, bundled program or ETRecord that runs convolution, matrix products or attention outside a delegate, and has
--   no vendor kernels.
-- - A Paddle inference model that still holds backward or optimizer operators. An unfused one is no finding, since the
--   predictor fuses as it loads.
--
-- Two cases are only notes: a frozen model from torch 1.6, which may have been optimized with nothing to prepack, and
-- a model whose runtime has no XNNPACK, such as torch 2.13, and would refuse the optimized model.
--
-- ## Why it matters
-- The model gives the right answers, so no test notices that it is slower than it need be.
--
-- ## Remedy
-- `modelindex fix FILE -o OUT --optimize` runs `optimize_for_mobile`. That takes a torch with XNNPACK, such as 1.13 or
-- 2.10: in torch 2.13 it raises, and no prepacked model loads. Lower an ExecuTorch model with a partitioner, such as
-- `XnnpackPartitioner`. Save a Paddle model with `save_inference_model` from the program before `minimize`.
WITH
    facts AS (
        SELECT path, key, value FROM metadata
        WHERE key IN ('heavy_kernel', 'vendor_kernel', 'backward_operator', 'optimizer_operator', 'program_kind')
    ),
    prepared AS (
        SELECT path FROM metadata
        WHERE key IN ('prepacked', 'custom_class')
          AND (value = 'true' OR regexp_matches(value, '^(vulkan|metal|_nnapi|__backends__)\.'))
    ),
    untagged AS (
        SELECT path, format <> 'torchscript' AS is_lite, bytecode_version
        FROM artifacts ANTI JOIN prepared USING (path)
        WHERE status = 'ok' AND NOT mobile_optimized
    ),
    mobile AS (
        SELECT path FROM policy.targets WHERE mobile
        UNION ALL
        SELECT path FROM policy.runtimes JOIN runtimes USING (runtime)
        WHERE loader = 'torch-lite' AND list_contains(formats, 'torchscript')
    ),
    without_xnnpack AS (SELECT path, min(runtime) AS runtime FROM policy.runtimes WHERE NOT loads_prepacked GROUP BY path),
    before_the_tag AS (
        SELECT path, true AS is_doubtful FROM untagged
        WHERE bytecode_version = 3 AND path IN (SELECT path FROM metadata WHERE key = 'frozen')
    ),
    gathered AS (
        SELECT
            path,
            list(value) FILTER (key = 'heavy_kernel') AS heavy,
            list(value) FILTER (key IN ('backward_operator', 'optimizer_operator')) AS training
        FROM facts
        GROUP BY path
        HAVING NOT bool_or(key = 'vendor_kernel' OR (key = 'program_kind' AND value <> 'inference'))
    )

SELECT
    path,
    CASE
        WHEN is_doubtful THEN 'it is frozen and has no prepacked weights; torch 1.6 wrote no tag, so it may be optimized'
        ELSE 'its root module has no mobile_optimized tag, and it has no prepacked weights'
    END AS message,
    CASE
        WHEN runtime IS NOT NULL THEN 'do not run optimize_for_mobile, as ' || runtime
            || ' loads no prepacked model; for speed on a phone, export the model to ExecuTorch with XNNPACK'
        ELSE if(is_lite, '', 'if it runs on a phone, ') || 'run `modelindex fix FILE -o OUT --optimize'
            || if(is_lite, '', ' --lite') || '` with a torch that has XNNPACK, such as 1.13 or 2.10 (not 2.13); '
            || 'or export the model to ExecuTorch'
    END AS fix,
    if(runtime IS NULL AND is_doubtful IS NULL AND (is_lite OR path IN (FROM mobile)), 'warning', 'note') AS severity
FROM untagged LEFT JOIN without_xnnpack USING (path) LEFT JOIN before_the_tag USING (path)

UNION ALL
-- optimize_for_mobile always freezes the module that it is given.
SELECT
    path,
    'a submodule has prepacked weights, but its root module was never optimized',
    'if the rest of it does much of the work, optimize the whole module, not its parts',
    'note'
FROM artifacts SEMI JOIN (FROM metadata WHERE key = 'prepacked') USING (path)
WHERE status = 'ok' AND format = 'torchscript' AND NOT mobile_optimized
  AND path NOT IN (SELECT path FROM metadata WHERE key = 'frozen')

UNION ALL
SELECT
    path,
    CASE
        WHEN heavy IS NOT NULL THEN 'it runs ' || policy.first_few(heavy) || ' outside any delegate'
        ELSE 'it is an inference model, but holds the training operators ' || policy.first_few(training)
    END,
    CASE
        WHEN heavy IS NULL THEN 'run `modelindex fix FILE -o OUT`, which drops them and needs Paddle 3'
        WHEN path IN (SELECT path FROM delegates)
            THEN 'its delegate left these out: see why in the partitioner''s debug log, or add a second partitioner'
        ELSE 'lower it with `to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])`, or with the '
            || 'partitioner for your hardware'
    END,
    'warning'
FROM gathered JOIN artifacts USING (path)
WHERE status = 'ok' AND (heavy IS NOT NULL OR training IS NOT NULL)
