-- The first differences of each model file, ranked for the details panel, and how many it has.
SELECT path, count(*) AS total, min_by(
    {
        cells: json_array(
            if(aspect IN ('file', 'version', 'model'), '', aspect || ' ') || clipped(name),
            CASE
                WHEN aspect = 'weights' THEN 'other values'
                WHEN change = 'changed' THEN clipped(before) || ' → ' || clipped(after)
                ELSE concat_ws(': ', change, clipped(coalesce(before, after)))
            END
        ),
        rank: rank
    },
    rank, 24
) AS firsts
FROM (SELECT *, (-crawl_id, list_position($aspects, aspect), name) AS rank FROM differences WHERE crawl_id > $since)
GROUP BY path
