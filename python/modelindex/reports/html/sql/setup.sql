-- Each model, with the `path` of the file whose contents are shown.
CREATE TEMP TABLE listed AS FROM saved_query('_main-files');

-- Each stretch of crawls in which a file took up room, or a model file was there. Names of one file share an `identity`.
CREATE TEMP TABLE holdings AS
WITH held AS (
    SELECT entry, true AS is_model, 0 AS identity, 0 AS size_bytes FROM stored.artifacts
    UNION ALL
    -- Rows of format version 1 have no file_id. All names of a file have one size and time.
    SELECT entry, false, hash(coalesce(file_id, concat(size_bytes, modified_at))), size_bytes
    FROM stored.files WHERE size_bytes IS NOT NULL AND NOT contains(path, '!/')
)
SELECT held.*, entry >> 40 AS born, died
FROM held LEFT JOIN (SELECT entry, min(crawl_id) AS died FROM stored.retired GROUP BY entry) USING (entry);

-- Models of one architecture have the same lists, which the page then holds once.
CREATE TEMP TABLE architectures AS
SELECT model, path, dense_rank() OVER (ORDER BY signature) - 1 AS contents
FROM listed LEFT JOIN (
    SELECT path, sum(hash(line)) AS signature
    FROM (
        SELECT path, hash(graph, direction, position, name, dtype, shape) AS line FROM ports
        UNION ALL SELECT path, hash(backend, calls) FROM delegates
        UNION ALL SELECT path, hash(name, count, delegate) FROM operators
        UNION ALL SELECT path, hash(name, dtype, shape, size_bytes) FROM tensors
        UNION ALL SELECT path, hash(name) FROM imports
        UNION ALL SELECT path, hash(key, value) FROM metadata
    )
    GROUP BY path
) USING (path);

-- A list of the details panel: the first rows by rank, and how many there are.
CREATE TEMP MACRO first_rows(cells, rank, most) AS json_object('total', count(*), 'rows', min_by(cells, rank, most));
CREATE TEMP MACRO clipped(text) AS if(len(text) > 300, text[:300] || '…', text);
