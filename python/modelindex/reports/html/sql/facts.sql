-- What the details panel shows of each model besides its architecture, as JSON.
WITH
    companions AS (
        SELECT
            artifact AS path,
            first_rows(json_array(parse_filename(files.path), size_bytes), files.path, 8) AS companions
        FROM files WHERE artifact IS NOT NULL GROUP BY artifact
    ),
    changed AS (
        SELECT path, first_rows(
            json_array(
                if(aspect IN ('file', 'version', 'model'), '', aspect || ' ') || clipped(name),
                CASE
                    WHEN aspect = 'weights' THEN 'other values'
                    WHEN change = 'changed' THEN clipped(before) || ' → ' || clipped(after)
                    ELSE concat_ws(': ', change, clipped(coalesce(before, after)))
                END
            ),
            (-crawl_id, list_position($aspects, aspect), name), 24
        ) AS differences
        FROM differences WHERE crawl_id > $since GROUP BY path
    )
SELECT to_json({
    contents: contents, error: error, format_version: format_version, bytecode_version: bytecode_version,
    producer_version: producer_version, tensor_count: tensor_count, weight_bytes: weight_bytes,
    weights_fingerprint: weights_fingerprint, sha256: sha256,
    sections: {companions: companions, differences: differences}
})
FROM artifacts JOIN architectures USING (path) LEFT JOIN companions USING (path) LEFT JOIN changed USING (path)
ORDER BY path
