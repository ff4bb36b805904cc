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
        SELECT
            entry,
            bool_or(key = 'prepacked') AS is_prepacked,
            bool_or(key = 'frozen') AS is_frozen,
            bool_or(key = 'custom_class') AS has_backend,
            bool_or(key IN ('vendor_kernel', 'program_kind')) AS is_exempt,
            list(value) FILTER (key = 'heavy_kernel') AS heavy,
            list(value) FILTER (key IN ('backward_operator', 'optimizer_operator')) AS training
        FROM stored.metadata
        WHERE key IN (
            'prepacked', 'frozen', 'custom_class', 'heavy_kernel', 'vendor_kernel', 'program_kind', 'backward_operator',
            'optimizer_operator'
        ) AND CASE key
            WHEN 'custom_class' THEN regexp_matches(value, '^(vulkan|metal|_nnapi|__backends__)\.')
            WHEN 'program_kind' THEN value = 'training'
            ELSE true
        END
        GROUP BY entry
    ),
    models AS (
        SELECT path, format, bytecode_version, mobile_optimized, facts.*,
            entry IN (SELECT entry FROM stored.delegates) AS has_delegate
        FROM stored.live_artifacts LEFT JOIN facts USING (entry)
        WHERE status = 'ok' AND (NOT mobile_optimized OR heavy IS NOT NULL OR training IS NOT NULL)
    ),
    mobile AS (
        SELECT path FROM policy.targets WHERE mobile
        UNION ALL
        SELECT path FROM policy.runtimes JOIN runtimes USING (runtime)
        WHERE loader = 'torch-lite' AND list_contains(formats, 'torchscript')
    ),
    without_xnnpack AS (
        SELECT path, min(runtime) AS runtime FROM policy.runtimes WHERE NOT loads_prepacked GROUP BY path
    ),
    -- What a newer torch writes must be lowered again for a lite loader before 1.12.
    old_loaders AS (
        SELECT path, if(min(max_bytecode) >= 4, min(max_bytecode), NULL) AS bytecode
        FROM policy.runtimes JOIN runtimes USING (runtime)
        WHERE max_bytecode < 9 AND list_contains(formats, 'torch_lite')
        GROUP BY path
    ),
    untagged AS (
        SELECT path, runtime, bytecode, format <> 'torchscript' AS is_lite,
            (bytecode_version = 3 AND is_frozen) IS true AS is_doubtful
        FROM models LEFT JOIN without_xnnpack USING (path) LEFT JOIN old_loaders USING (path)
        WHERE NOT mobile_optimized AND (is_prepacked OR has_backend) IS NOT true
    )

SELECT
    path,
    CASE
        WHEN is_doubtful
            THEN 'it is frozen and has no prepacked weights; torch 1.6 wrote no tag, so it may be optimized'
        ELSE 'its root module has no mobile_optimized tag, and it has no prepacked weights'
    END AS message,
    CASE
        WHEN runtime IS NOT NULL THEN 'do not run optimize_for_mobile, as ' || runtime
            || ' loads no prepacked model; for speed on a phone, export the model to ExecuTorch with XNNPACK'
        ELSE if(is_lite, '', 'if it runs on a phone, ') || 'run `modelindex fix FILE -o OUT --optimize'
            || if(is_lite, '', ' --lite') || coalesce(' --bytecode ' || bytecode || ' --strip-debug', '')
            || '` with a torch that has XNNPACK, such as 1.13 or 2.10 (not 2.13); or export the model to ExecuTorch'
    END AS fix,
    if(runtime IS NULL AND NOT is_doubtful AND (is_lite OR path IN (FROM mobile)), 'warning', 'note') AS severity,
    CASE WHEN runtime IS NULL
        THEN {optimize: true, lite: NOT is_lite, bytecode: bytecode, strip_debug: bytecode IS NOT NULL}
    END AS conversion
FROM untagged

UNION ALL
-- optimize_for_mobile always freezes the module that it is given.
SELECT
    path,
    'a submodule has prepacked weights, but its root module was never optimized',
    'if the rest of it does much of the work, optimize the whole module, not its parts',
    'note',
    NULL
FROM models
WHERE format = 'torchscript' AND is_prepacked AND NOT is_frozen

UNION ALL
SELECT
    path,
    CASE
        WHEN heavy IS NOT NULL THEN 'it runs ' || policy.first_few(heavy, 3) || ' outside any delegate'
        ELSE 'it is an inference model, but holds the training operators ' || policy.first_few(training, 3)
    END,
    CASE
        WHEN heavy IS NULL THEN 'run `modelindex fix FILE -o OUT`, which drops them and needs Paddle 3'
        WHEN has_delegate
            THEN 'its delegate left these out: see why in the partitioner''s debug log, or add a second partitioner'
        ELSE 'lower it with `to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])`, or with the '
            || 'partitioner for your hardware'
    END,
    'warning',
    NULL
FROM models
WHERE (heavy IS NOT NULL OR training IS NOT NULL) AND NOT is_exempt
