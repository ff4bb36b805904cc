-- The lists that describe each architecture, as JSON.
WITH
    examples AS (SELECT min(path) AS path, contents FROM architectures GROUP BY contents),
    sections (contents, name, list) AS (
        SELECT contents, 'ports', first_rows(
            json_array(
                concat_ws(' ', graph, direction, coalesce(clipped(name), '#' || position)),
                concat(dtype, shape::VARCHAR)
            ),
            (graph, direction, position), 16
        )
        FROM ports JOIN examples USING (path) GROUP BY contents
        UNION ALL
        SELECT contents, 'delegates', first_rows(json_array(backend, calls), (-calls, backend), 8)
        FROM (SELECT contents, backend, sum(calls) AS calls FROM delegates JOIN examples USING (path) GROUP BY ALL)
        GROUP BY contents
        UNION ALL
        SELECT contents, 'operators', first_rows(json_array(clipped(name), delegate, uses), (-uses, name, delegate), 24)
        FROM (
            SELECT contents, name, delegate, sum(count) AS uses FROM operators JOIN examples USING (path) GROUP BY ALL
        )
        GROUP BY contents
        UNION ALL
        SELECT contents, 'tensors', first_rows(
            json_array(coalesce(clipped(name), '(unnamed)'), concat(dtype, shape::VARCHAR), size_bytes),
            (-coalesce(size_bytes, 0), name), 8
        )
        FROM tensors JOIN examples USING (path) GROUP BY contents
        UNION ALL
        -- A cut list should not hide `os.system` behind a model's own classes.
        SELECT contents, 'imports', first_rows(
            [clipped(name)], (regexp_matches(name, '^(__torch__|torch|collections|numpy)\.'), name), 16
        )
        FROM (SELECT DISTINCT contents, name FROM imports JOIN examples USING (path)) GROUP BY contents
        UNION ALL
        SELECT contents, 'metadata', first_rows(json_array(clipped(key), value), key, 16)
        FROM (
            SELECT contents, key, clipped(string_agg(value, ', ' ORDER BY value)) AS value
            FROM metadata JOIN examples USING (path) GROUP BY ALL
        )
        GROUP BY contents
    )
SELECT coalesce(lists, '{}')
FROM examples
LEFT JOIN (SELECT contents, json_group_object(name, list) AS lists FROM sections GROUP BY contents) USING (contents)
ORDER BY contents
