WITH typed AS (FROM policy.versions JOIN policy.precisions USING (entry))
SELECT
    path,
    'precision' AS subject,
    'warning' AS severity,
    format(
        'its weights went from {} to {}, and its size from {} to {}, since crawl {}',
        earlier.dtype, live.dtype, format_bytes(earlier.size_bytes), format_bytes(live.size_bytes), earlier.crawl_id
    ) AS message,
    'export it as narrow as it was; if the change is meant, set `precision` in its target' AS fix
FROM typed AS live
JOIN typed AS earlier USING (path)
ANTI JOIN (FROM policy.budgets WHERE budget = 'precision') USING (path)
WHERE live.is_live AND earlier.bits <= 16 AND live.bits > earlier.bits AND live.size_bytes > 1.1 * earlier.size_bytes
QUALIFY earlier.entry = max(earlier.entry) OVER (PARTITION BY path)
