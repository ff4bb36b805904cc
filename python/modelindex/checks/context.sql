-- Each model, and each thing that could not be read, with every target that covers it.
CREATE VIEW policy.targets AS
SELECT DISTINCT path, scope, target, mobile
FROM policy.matches JOIN (SELECT DISTINCT scope, target, mobile FROM policy.globs) USING (scope);

-- Each sound model with every runtime that it must load on.
CREATE TABLE policy.runtimes AS
SELECT path, runtime, loads_prepacked FROM judged JOIN policy.scope_runtimes USING (runtime) WHERE scope = 0
UNION
SELECT path, runtime, loads_prepacked
FROM policy.matches JOIN policy.scope_runtimes USING (scope) SEMI JOIN judged USING (path, runtime);

-- Each sound model that no runtime is asked about. Data and training state are no models to load.
CREATE VIEW policy.unjudged AS
SELECT path, format FROM stored.live_artifacts ANTI JOIN policy.runtimes USING (path)
WHERE status = 'ok' AND coalesce(kind, 'model') = 'model';

-- Each artifact with the model that it counts under. One that belongs to none, such as pickled data, counts by itself.
CREATE VIEW policy.owners AS
SELECT path, coalesce(model, path) AS model FROM stored.live_artifacts LEFT JOIN model_files USING (path);

-- A path, and each folder above it.
CREATE MACRO policy.ancestors(path) AS (
    ['/'] || [
        array_to_string(string_split(path, '/')[:depth], '/') FOR depth IN range(1, 1 + len(string_split(path, '/')))
    ]
);

-- The roots that no later crawl or `forget` has covered, each with its last crawl.
CREATE TABLE policy.roots AS
WITH latest AS (
    SELECT root, max(crawl_id) AS crawl_id FROM (SELECT unnest(roots) AS root, crawl_id FROM crawls) GROUP BY root
), covered AS (
    SELECT below.root
    FROM (SELECT *, unnest(policy.ancestors(root)) AS ancestor FROM latest) below
    JOIN latest above ON rtrim(above.root, '/') = rtrim(below.ancestor, '/') AND above.crawl_id > below.crawl_id
    WHERE starts_with(below.root, above.root)
)
SELECT root, started_at, finished_at
FROM latest ANTI JOIN covered USING (root) JOIN crawls USING (crawl_id)
WHERE command = 'crawl';

-- `2.6.2+cpu` is [2, 6, 2] and `8` is [8, 0, 0]. NULL for a commit hash.
CREATE MACRO policy.version(text) AS (
    CASE WHEN regexp_matches(text, '^v?\d{1,9}($|[.+-])') THEN list_resize(
        string_split(regexp_extract(text, '\d{1,9}(\.\d{1,9})*'), '.')::INTEGER[], 3, 0
    ) END
);

-- ` and 2 more`, or nothing if `most` are all
CREATE MACRO policy.more(total, most, joint := ' and') AS (
    if(total > most, format('{} {:,} more', joint, total - most), '')
);

-- `a, b, c and 2 more`
CREATE MACRO policy.first_few(items, most) AS (
    array_to_string(list_sort(items)[:most], ', ') || policy.more(len(items), most)
);

-- `36 hours`, `9 days`
CREATE MACRO policy.duration(seconds) AS (
    regexp_replace(CASE
        WHEN seconds >= 172800 OR seconds = 86400 THEN seconds // 86400 || ' days'
        WHEN seconds >= 7200 OR seconds = 3600 THEN seconds // 3600 || ' hours'
        WHEN seconds >= 120 OR seconds = 60 THEN seconds // 60 || ' minutes'
        ELSE seconds || ' seconds'
    END, '^(1 \w+)s$', '\1')
);
