-- Each sound model with each of its budgets. The last scope that sets one decides. An ETRecord is never shipped.
CREATE TABLE policy.budgets AS
WITH covered AS (
    SELECT path, budget, stated, most, scope FROM policy.matches JOIN policy.limits USING (scope)
    UNION ALL
    SELECT path, budget, stated, most, scope FROM stored.live_artifacts, policy.limits WHERE scope = 0
)
SELECT path, entry, format, budget, stated, most
FROM covered JOIN stored.live_artifacts USING (path)
WHERE status = 'ok' AND coalesce(kind, 'model') = 'model' AND format NOT IN ('etrecord', 'executorch_ptd')
QUALIFY scope = max(scope) OVER (PARTITION BY path, budget);

-- The sound versions that the history holds of each model with a limit on its size, or whose weights were once smaller.
-- A version's size is that of its file and of the companions that it had.
CREATE TABLE policy.versions AS
WITH chosen AS (
    SELECT path FROM policy.budgets
    UNION
    SELECT path FROM stored.live_artifacts AS live JOIN stored.artifacts AS earlier USING (path)
    WHERE earlier.entry < live.entry AND earlier.weight_bytes < live.weight_bytes
), versions AS (
    SELECT path, version.entry, version.entry >> 40 AS crawl_id, version.entry = live.entry AS is_live, version.size_bytes
    FROM chosen JOIN stored.live_artifacts AS live USING (path) JOIN stored.artifacts AS version USING (path)
    WHERE version.entry <= live.entry AND version.status = 'ok' AND live.status = 'ok'
), companions AS (
    SELECT versions.entry, sum(files.size_bytes) AS size_bytes
    FROM versions
    JOIN stored.files ON files.artifact = versions.path
    LEFT JOIN stored.retired ON retired.entry = files.entry
    WHERE if(is_live, last_crawl(), versions.crawl_id) BETWEEN files.entry >> 40 AND coalesce(retired.crawl_id - 1, last_crawl())
    GROUP BY ALL
)
SELECT versions.* REPLACE ((versions.size_bytes + coalesce(companions.size_bytes, 0))::BIGINT AS size_bytes)
FROM versions LEFT JOIN companions USING (entry);

-- The narrowest type that a quarter of a version's weights have: dynamic quantization leaves large embeddings alone.
CREATE TABLE policy.precisions AS
WITH storages AS (
    SELECT entry, dtype, max(numel) AS numel
    FROM stored.tensors SEMI JOIN policy.versions USING (entry)
    WHERE coalesce(role, 'parameter') = 'parameter' AND NOT optimizer_state AND regexp_matches(dtype, '\d')
    GROUP BY entry, dtype, coalesce(storage, name, shape::VARCHAR), storage_offset
), types AS (
    SELECT entry, dtype, try_cast(regexp_extract(dtype, '\d+') AS INTEGER) AS bits, sum(numel) AS numel
    FROM storages GROUP BY ALL
), shares AS (
    SELECT *, sum(numel) OVER (PARTITION BY entry ORDER BY bits) / sum(numel) OVER (PARTITION BY entry) AS share
    FROM types WHERE numel > 0
)
SELECT entry, first(dtype ORDER BY bits, numel DESC, dtype) AS dtype, min(bits) AS bits
FROM shares WHERE share >= 0.25 GROUP BY entry;

-- What each budget but `max-growth` is held against. `amount` may be too low, or NULL, where `unknown` says why.
CREATE TABLE policy.costs AS
WITH methods AS (
    SELECT
        entry, max(macs) AS macs, bool_and(macs IS NOT NULL) AS all_counted, arg_max(name, macs) AS busiest,
        max(planned_bytes) AS planned_bytes, arg_max(name, planned_bytes) AS largest
    FROM stored.graphs SEMI JOIN policy.budgets USING (entry)
    WHERE kind NOT IN ('constant', 'function')
    GROUP BY entry
), delegation AS (
    SELECT entry, max(calls) AS calls, arg_max(graph, calls) AS most_broken
    FROM (SELECT entry, graph, sum(calls) AS calls FROM stored.delegates SEMI JOIN policy.budgets USING (entry) GROUP BY ALL)
    GROUP BY entry
)
SELECT budgets.*, unnest(CASE budget
    WHEN 'precision' THEN CASE
        WHEN bits IS NULL THEN (NULL, NULL, 'it has no weights of a known type that modelindex can see')
        WHEN bits > most AND dtype IN ('uint8', 'int32', 'uint32')
            THEN (NULL, NULL, format('its weights are {}, which may hold several packed values each', dtype))
        ELSE (bits, 'its weights are ' || dtype, NULL)
    END
    WHEN 'max-size' THEN (size_bytes, format('it takes {} ({:,} bytes)', format_bytes(size_bytes), size_bytes), NULL)
    WHEN 'max-macs' THEN (
        macs, format('{} does {:,} multiply-accumulates', busiest, macs),
        if(all_counted, NULL, 'the file does not give every shape that a count of multiply-accumulates needs')
    )
    WHEN 'max-memory' THEN (
        planned_bytes, format('{} plans {} ({:,} bytes) of memory', largest, format_bytes(planned_bytes), planned_bytes),
        if(planned_bytes IS NULL, 'the file has no memory plan, as an ExecuTorch program has', NULL)
    )
    WHEN 'max-delegate-calls' THEN (
        calls, format('{} makes {:,} delegate call{}', most_broken, calls::BIGINT, if(calls = 1, '', 's')),
        if(calls IS NULL AND format NOT LIKE 'executorch%', 'the file does not say what a delegate will run', NULL)
    )
END::STRUCT(amount HUGEINT, message VARCHAR, unknown VARCHAR))
FROM policy.budgets
LEFT JOIN (SELECT entry, size_bytes FROM policy.versions) USING (entry)
LEFT JOIN policy.precisions USING (entry)
LEFT JOIN methods USING (entry)
LEFT JOIN delegation USING (entry);
