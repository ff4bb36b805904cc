-- The last step past the limit that has not been undone. Its subject is its own, so to accept it hides no later one.
WITH steps AS (
    SELECT
        path, crawl_id, stated, size_bytes AS after,
        lag(size_bytes) OVER (PARTITION BY path ORDER BY versions.entry) AS before,
        arg_max(size_bytes, versions.entry) OVER (PARTITION BY path) AS present,
        before + if(ends_with(stated, '%'), before * most / 100, most) AS allowed
    FROM policy.versions JOIN policy.budgets USING (path)
    WHERE budget = 'max-growth'
)
SELECT
    path,
    'max-growth in crawl ' || crawl_id AS subject,
    format(
        'it grew by {} ({:.1f}%) in crawl {}, from {} to {}; `max-growth` is {}',
        format_bytes(after - before), 100 * (after - before) / before, crawl_id, format_bytes(before), format_bytes(after),
        stated
    ) AS message,
    'see `modelindex query what-changed --param crawl=N`; if the growth is meant, waive it or add it to the baseline' AS fix
FROM steps
WHERE least(after, present) > allowed
QUALIFY crawl_id = max(crawl_id) OVER (PARTITION BY path)
