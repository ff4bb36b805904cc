-- The table `waste` by model and kind, in words.
WITH named AS (
    SELECT path, kind, name, sum(calls)::BIGINT AS calls, sum(size_bytes)::BIGINT AS size_bytes, min(cause) AS cause,
        list_sort(list(DISTINCT source) FILTER (source IS NOT NULL)) AS sources,
        bool_and(cause IS NOT DISTINCT FROM 'attribute') AS by_attribute
    FROM waste
    GROUP BY ALL
), described AS (
    SELECT *, CASE
        WHEN calls IS NULL THEN name || coalesce(' repeats ' || cause, '')
        ELSE format('{:,} call{} of {}', calls, if(calls = 1, '', 's'), name) || coalesce(
            ' at ' || array_to_string(sources[:2], ', ') || if(len(sources) > 2, ', ...', ''), ''
        )
    END AS text
    FROM named
)
SELECT
    path, format, kind, sum(calls)::BIGINT AS calls, sum(size_bytes)::BIGINT AS size_bytes, weight_bytes,
    array_to_string(list(text ORDER BY coalesce(size_bytes, calls) DESC, text)[:3], '; ')
        || if(count(*) > 3, format('; and {:,} more', count(*) - 3), '') AS listed,
    bool_and(by_attribute) AS by_attribute
FROM described JOIN (SELECT path, format, weight_bytes FROM artifacts) USING (path)
GROUP BY path, format, kind, weight_bytes
