-- The list of models. `room` is what each adds to the storage: a file counts under its first name.
WITH
    rooms AS (SELECT model, sum(size_bytes)::BIGINT AS room FROM saved_query('stored-files') GROUP BY model),
    changed AS (
        SELECT model, if(arg_min(change, crawl_id) IN ('added', 'moved'), 'added', 'modified') AS change
        FROM changes JOIN model_files USING (path) WHERE crawl_id > $since GROUP BY model
    )
SELECT
    model,
    listed.size_bytes,
    listed.parameter_count,
    epoch_ms(listed.modified_at) // 1000,
    listed.architecture,
    if(ends_with(model, name), NULL, name),
    coalesce(room, 0) AS room,
    coalesce(listed.format, 'unknown'),
    CASE
        WHEN bytecode_version IS NOT NULL THEN 'bytecode ' || bytecode_version
        WHEN listed.format = 'paddle_program' THEN coalesce(producer_version, format_version)
        ELSE format_version
    END AS version,
    listed.status,
    change,
    -- Plain TorchScript that is neither optimized nor a finding is a server's.
    listed.status = 'ok' AND (
        mobile_optimized OR prepacked OR (mobile_optimized IS NOT NULL AND listed.format <> 'torchscript')
        OR listed.format IN ('executorch_pte', 'executorch_bundled', 'etrecord')
        OR program_kind = 'inference'
    ) AS is_deployable
FROM listed LEFT JOIN artifacts USING (path) LEFT JOIN rooms USING (model) LEFT JOIN changed USING (model)
ORDER BY model
