-- A graph that is broken into many delegate calls.
-- severity: warning
--
-- ## What it finds
-- A method of a .pte or an ETRecord with 10 or more delegate calls, and the operators that run between them. Their source
-- lines come from the ETRecord, also for the .pte that lies beside it.
--
-- ## Example
-- `XnnpackPartitioner(per_op_mode=True)`, or a block with an operator that the backend lacks.
--
-- ## Why it matters
-- Each call converts layouts and copies its inputs and outputs, and nothing is fused across two calls.
--
-- ## Remedy
-- Replace the operators that break the graph by ones that the backend takes. `max-delegate-calls` sets a target's own limit.
WITH breaks AS (
    SELECT path, listed FROM saved_query('_waste') WHERE kind = 'fragmented'
), recorded AS (
    SELECT regexp_replace(path, '[^/]*$', '') || value AS path, min(listed) AS listed
    FROM metadata JOIN breaks USING (path)
    WHERE key = 'inferred_program'
    GROUP BY ALL
)
SELECT
    path,
    format('{} makes {:,} delegate calls', graph, calls::BIGINT)
        || coalesce(', with other operators between them: ' || coalesce(recorded.listed, breaks.listed), '') AS message,
    if(
        breaks.listed IS NULL,
        'lower it without `per_op_mode`, so that the partitioner joins neighbouring operators',
        'replace those operators by ones that the backend takes, or let the partitioner take more kinds'
    ) AS fix
FROM saved_query('_fragmented')
SEMI JOIN (FROM artifacts WHERE status = 'ok') USING (path)
ANTI JOIN (FROM policy.budgets WHERE budget = 'max-delegate-calls') USING (path)
LEFT JOIN breaks USING (path)
LEFT JOIN recorded USING (path)
