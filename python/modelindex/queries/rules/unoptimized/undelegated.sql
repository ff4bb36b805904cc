SELECT
    path,
    'it runs ' || policy.first_few(heavy_kernels, 3) || ' outside any delegate' AS message,
    CASE
        WHEN entry IN (SELECT entry FROM stored.delegates)
            THEN 'its delegate left these out: see why in the partitioner''s debug log, or add a second partitioner'
        ELSE 'lower it with `to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])`, or with the '
            || 'partitioner for your hardware'
    END AS fix
FROM stored.live_artifacts
WHERE status = 'ok' AND heavy_kernels IS NOT NULL AND vendor_kernels IS NULL
