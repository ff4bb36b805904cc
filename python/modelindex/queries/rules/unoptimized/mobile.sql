WITH mobile AS (
    SELECT path FROM policy.targets WHERE mobile
    UNION ALL
    SELECT path FROM policy.runtimes JOIN runtimes USING (runtime)
    WHERE loader = 'torch-lite' AND list_contains(formats, 'torchscript')
), served AS (
    SELECT path FROM artifacts
    WHERE format = 'torchscript' AND path NOT IN (FROM mobile) AND (
        len(devices) > 0 OR regexp_matches(path, '(?i)\.mar!/|/(serving|servers?|triton|torchserve|model[-_]store)/')
        OR path IN (SELECT path FROM policy.runtimes)
        OR regexp_replace(path, '(/\d+|/data)?/[^/]*$', '') IN (
            SELECT regexp_replace(path, '/[^/]*$', '') FROM files WHERE suffix(path, '/config.pbtxt') OR suffix(path, '/MLmodel')
        )
    )
), without_xnnpack AS (
    SELECT path, min(runtime) AS runtime FROM policy.runtimes WHERE NOT loads_prepacked GROUP BY path
), old_loaders AS (
    -- What a newer torch writes must be lowered again for a lite loader before 1.12.
    SELECT path, if(min(max_bytecode) >= 4, min(max_bytecode), NULL) AS bytecode
    FROM policy.runtimes JOIN runtimes USING (runtime)
    WHERE max_bytecode < 9 AND list_contains(formats, 'torch_lite')
    GROUP BY path
), untagged AS (
    SELECT path, runtime, bytecode, format <> 'torchscript' AS is_lite,
        (bytecode_version = 3 AND frozen) IS true AS is_doubtful
    FROM artifacts ANTI JOIN served USING (path) LEFT JOIN without_xnnpack USING (path) LEFT JOIN old_loaders USING (path)
    WHERE status = 'ok' AND NOT mobile_optimized AND prepacked IS NULL
      AND list_bool_or([regexp_matches(it, '^(vulkan|metal|_nnapi|__backends__)\.') FOR it IN custom_classes]) IS NOT true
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
