SELECT
    path,
    'it runs ' || policy.first_few(list(value), 3) || ' outside any delegate' AS message,
    CASE
        WHEN entry IN (SELECT entry FROM stored.delegates)
            THEN 'its delegate left these out: see why in the partitioner''s debug log, or add a second partitioner'
        ELSE 'lower it with `to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])`, or with the '
            || 'partitioner for your hardware'
    END AS fix
FROM stored.metadata JOIN stored.live_artifacts USING (entry)
WHERE status = 'ok' AND key = 'heavy_kernel'
  AND entry NOT IN (SELECT entry FROM stored.metadata WHERE key = 'vendor_kernel')
GROUP BY entry, path
