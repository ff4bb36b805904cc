-- Each stretch of crawls in which a file took up room. Names of one file share an `identity`.
CREATE TEMP TABLE holdings AS
WITH
    versions AS (SELECT *, entry >> 40 AS born FROM stored.artifacts),
    -- The version that a companion came with may have left the history. The oldest that is kept stands in.
    owners AS (SELECT path, file_id, if(born = min(born) OVER (PARTITION BY path), 0, born) AS born FROM versions),
    companions AS (SELECT *, entry >> 40 AS born FROM stored.files WHERE role = 'companion'),
    held AS (
        SELECT entry, born, path, true AS is_model, hash(coalesce(file_id, path)) AS identity, size_bytes FROM versions
        UNION ALL
        SELECT
            file.entry, file.born, model.path, false,
            hash(coalesce(model.file_id, model.path), parse_filename(file.path), file.size_bytes, file.modified_at),
            file.size_bytes
        FROM companions AS file ASOF JOIN owners AS model ON model.path = file.artifact AND model.born <= file.born
    )
SELECT held.* REPLACE (coalesce(size_bytes, 0) AS size_bytes), died
FROM held LEFT JOIN (SELECT entry, min(crawl_id) AS died FROM stored.retired GROUP BY entry) USING (entry);

-- Models of one architecture have the same lists, which the page then holds once.
CREATE TEMP TABLE architectures AS
SELECT path, dense_rank() OVER (ORDER BY signature) - 1 AS contents
FROM artifacts LEFT JOIN (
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
