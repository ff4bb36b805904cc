-- The list of models. `room` is what each adds to the storage: a file counts under its first name.
WITH
    rooms AS (
        SELECT path, sum(size_bytes)::BIGINT AS room
        FROM (
            SELECT min(path) AS path, max(size_bytes) AS size_bytes
            FROM holdings WHERE born <= last_crawl() AND (died IS NULL OR died > last_crawl()) GROUP BY identity
        )
        GROUP BY path
    ),
    companions AS (
        SELECT artifact AS path, sum(size_bytes) AS companion_bytes FROM files WHERE role = 'companion' GROUP BY ALL
    ),
    changed AS (
        SELECT path, if(arg_min(change, crawl_id) IN ('added', 'moved'), 'added', 'modified') AS change
        FROM changes WHERE crawl_id > $since GROUP BY path
    )
SELECT
    path,
    (size_bytes + coalesce(companion_bytes, 0))::BIGINT,
    parameter_count,
    epoch_ms(modified_at) // 1000,
    coalesce(room, 0) AS room,
    coalesce(format, 'unknown'),
    CASE
        WHEN bytecode_version IS NOT NULL THEN 'bytecode ' || bytecode_version
        WHEN format = 'paddle_program' THEN coalesce(producer_version, format_version)
        ELSE format_version
    END AS version,
    status,
    change,
    status = 'ok' AND (
        mobile_optimized IS NOT NULL
        OR format IN ('executorch_pte', 'executorch_bundled', 'etrecord')
        OR program_kind IS NOT DISTINCT FROM 'inference'
    ) AS can_be_optimized
FROM artifacts LEFT JOIN rooms USING (path) LEFT JOIN companions USING (path) LEFT JOIN changed USING (path)
ORDER BY path
