-- What the details panel shows of each model besides its architecture, as JSON.
WITH
    own_files AS (
        SELECT model, first_rows(
            json_array(if(starts_with(path, model || '/'), path[length(model) + 2:], parse_filename(path)), part, size_bytes),
            (-size_bytes, path), 12
        ) AS own_files
        FROM model_files JOIN files USING (path) WHERE path <> model GROUP BY model
    ),
    changed AS (
        SELECT model, json_object(
            'total', sum(total) FILTER (position = 1)::BIGINT, 'rows', min_by(first.cells, first.rank, 24)
        ) AS differences
        FROM (SELECT path, total, unnest(firsts) AS first, generate_subscripts(firsts, 1) AS position FROM first_differences)
        JOIN model_files USING (path) GROUP BY model
    )
SELECT to_json({
    contents: contents, error: listed.error, format_version: format_version, bytecode_version: bytecode_version,
    producer_version: producer_version, tensor_count: if(path = model, tensor_count, NULL),
    weight_bytes: listed.weight_bytes, layout: layout, step: listed.step, base_model: listed.base_model,
    license: listed.license, owner: owner, main: nullif(path, model),
    weights_fingerprint: if(path = model, weights_fingerprint, NULL), sha256: if(path = model, sha256, NULL),
    sections: {files: own_files, differences: differences}
})
FROM listed JOIN (SELECT model, contents FROM architectures) USING (model) LEFT JOIN artifacts USING (path)
LEFT JOIN own_files USING (model) LEFT JOIN changed USING (model)
ORDER BY model
