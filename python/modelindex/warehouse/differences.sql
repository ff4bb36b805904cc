-- What differs between two versions of a model: the view `differences`, which `diff` reads too.
-- Each version is a bag of facts. A fact counts -1 before and +1 after, so whatever is in both cancels out.
WITH sides AS NOT MATERIALIZED (
    SELECT
        modified.crawl_id,
        modified.path,
        unnest([modified.previous_entry, modified.entry]) AS entry,
        unnest([-1, 1]) AS side,
        -- A model that could not be read to its end has not lost its tensors.
        earlier.status = 'ok' AND later.status = 'ok' AS both_ok,
        -- A fleet that was copied anew has new times, and nothing else to compare.
        coalesce(earlier.content_fingerprint = later.content_fingerprint, false) AS same_content
    FROM stored.changes AS modified
    JOIN stored.artifacts AS earlier ON earlier.entry = modified.previous_entry
    JOIN stored.artifacts AS later ON later.entry = modified.entry
    WHERE modified.change = 'modified'
),
whole AS NOT MATERIALIZED (FROM sides WHERE both_ok AND NOT same_content),
-- Retraining keeps every name and shape, which then need not be compared one by one.
reshaped AS (
    SELECT crawl_id, path FROM whole JOIN stored.tensors USING (entry)
    GROUP BY crawl_id, path HAVING sum(side * hash(name, dtype, shape)::HUGEINT) <> 0
),
-- A fact with a `basis` is not always known. It is compared only where both versions have it on the same basis.
facts (crawl_id, path, side, aspect, name, value, basis) AS (
    SELECT crawl_id, sides.path, side, unnest([
        ('file', 'status', status, NULL),
        ('file', 'error', error, NULL),
        ('file', 'size_bytes', size_bytes::VARCHAR, ''),
        ('file', 'modified_at', modified_at::TIMESTAMP::VARCHAR, ''),
        ('file', 'sha256', sha256, '')
    ]::STRUCT(aspect VARCHAR, name VARCHAR, value VARCHAR, basis VARCHAR)[], recursive := true)
    FROM sides JOIN stored.artifacts USING (entry)
    UNION ALL
    SELECT crawl_id, whole.path, side, unnest([
        ('version', 'format', format, NULL),
        ('version', 'format_version', format_version, NULL),
        ('version', 'bytecode_version', bytecode_version::VARCHAR, NULL),
        ('version', 'producer_version', producer_version, NULL),
        ('model', 'mobile_optimized', mobile_optimized::VARCHAR, NULL),
        ('model', 'dtype', dtype, ''),
        ('model', 'tensor_count', tensor_count::VARCHAR, NULL),
        ('model', 'parameter_count', parameter_count::VARCHAR, NULL),
        ('model', 'weight_bytes', weight_bytes::VARCHAR, NULL),
        ('model', 'weights_fingerprint', weights_fingerprint, '')
    ]::STRUCT(aspect VARCHAR, name VARCHAR, value VARCHAR, basis VARCHAR)[], recursive := true)
    FROM whole JOIN stored.artifacts USING (entry)
    UNION ALL
    SELECT DISTINCT crawl_id, path, side, 'import', name, '', NULL FROM whole JOIN stored.imports USING (entry)
    UNION ALL
    SELECT crawl_id, path, side, 'graph', name, concat_ws(', ', kind, 'nodes: ' || node_count), NULL
    FROM whole JOIN stored.graphs USING (entry)
    UNION ALL
    SELECT crawl_id, path, side, unnest([
        ('graph', name || ' macs', macs::VARCHAR, ''),
        ('graph', name || ' delegated_macs', delegated_macs::VARCHAR, ''),
        ('graph', name || ' planned_bytes', planned_bytes::VARCHAR, '')
    ]::STRUCT(aspect VARCHAR, name VARCHAR, value VARCHAR, basis VARCHAR)[], recursive := true)
    FROM whole JOIN stored.graphs USING (entry)
    UNION ALL
    SELECT
        crawl_id, path, side, direction, graph || ' #' || position,
        concat_ws(' ', name, concat(dtype, shape::VARCHAR)), NULL
    FROM whole JOIN stored.ports USING (entry)
    UNION ALL
    SELECT crawl_id, path, side, 'operator', concat_ws(' in ', name, delegate), sum(count)::VARCHAR, NULL
    FROM whole JOIN stored.operators USING (entry) GROUP BY crawl_id, path, side, name, delegate
    UNION ALL
    SELECT crawl_id, path, side, 'delegate', backend, sum(calls)::VARCHAR, NULL
    FROM whole JOIN stored.delegates USING (entry) GROUP BY crawl_id, path, side, backend
    UNION ALL
    SELECT crawl_id, path, side, 'tensor', coalesce(name, '(unnamed)'), concat(dtype, shape::VARCHAR), NULL
    FROM whole JOIN reshaped USING (crawl_id, path) JOIN stored.tensors USING (entry)
    UNION ALL
    SELECT
        crawl_id, path, side, 'weights', coalesce(name, '(unnamed)'),
        printf('%016x', fingerprint), concat(dtype, shape::VARCHAR)
    FROM whole JOIN stored.tensors USING (entry)
    UNION ALL
    -- A repository and a revision say where a file lies, not what it holds.
    SELECT crawl_id, path, side, 'metadata', key, value, if(key = 'companion_sha256', '', NULL)
    FROM whole JOIN stored.metadata USING (entry)
    WHERE key NOT IN ('hf_repository', 'hf_revision')
    UNION ALL
    -- Torch writes a CRC of 0 for none. Debug records and the id change with every save.
    SELECT crawl_id, path, side, 'member', name, printf('%d bytes, CRC %08x', size_bytes, crc32), ''
    FROM whole JOIN stored.members USING (entry)
    WHERE crc32 <> 0 AND NOT ends_with(name, '.debug_pkl') AND name <> '.data/serialization_id'
    UNION ALL
    SELECT
        crawl_id, sides.path, side, 'companion', files.path,
        concat(size_bytes, ' bytes, ', modified_at::TIMESTAMP), NULL
    FROM sides
    JOIN stored.files ON files.artifact = sides.path
    LEFT JOIN (SELECT entry, crawl_id AS retired_by FROM stored.retired) AS retired ON retired.entry = files.entry
    WHERE crawl_id = if(side = 1, files.entry >> 40, retired_by)
),
unmatched AS (
    SELECT crawl_id, path, aspect, name, basis, value, sum(side) AS surplus
    FROM facts
    WHERE value IS NOT NULL
    GROUP BY ALL
    HAVING surplus <> 0
),
paired AS (
    SELECT
        crawl_id, path, aspect, name, basis,
        -- An aggregate with ORDER BY takes several times the memory.
        array_to_string(list_sort(list(counted) FILTER (surplus < 0)), '; ') AS before,
        array_to_string(list_sort(list(counted) FILTER (surplus > 0)), '; ') AS after
    FROM (SELECT *, value || if(abs(surplus) > 1, ' x' || abs(surplus), '') AS counted FROM unmatched)
    GROUP BY ALL
)
SELECT
    crawl_id, path, aspect, name,
    CASE WHEN before IS NULL THEN 'added' WHEN after IS NULL THEN 'removed' ELSE 'changed' END AS change,
    nullif(before, '') AS before,
    nullif(after, '') AS after
FROM paired
WHERE basis IS NULL OR (before IS NOT NULL AND after IS NOT NULL)
