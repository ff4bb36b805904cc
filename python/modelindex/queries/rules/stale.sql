-- A root that has not been crawled for too long, or not since an upgrade.
-- severity: warning
--
-- ## What it finds
-- A root whose own last crawl is older than `stale-after` in the policy, by default 7 days. A crawl of another root
-- does not count, and one of a folder above it does. A forgotten root is never stale. No baseline hides this rule.
-- Also, with the subject `upgrade`, a root whose models were read by a release that stored fewer facts than the rules use.
--
-- ## Example
-- The crawl's cron job is removed, and eight days later the check still runs.
--
-- ## Why it matters
-- When the crawl stops running, the check goes on passing on old facts.
--
-- ## Remedy
-- Crawl the root. If it is gone for good, `modelindex forget ROOT` retires it.
WITH ages AS (
    SELECT root, finished_at, stale_seconds, floor(epoch(now) - epoch(finished_at))::BIGINT AS seconds
    FROM policy.roots, policy.settings
    WHERE NOT on_paths
)
SELECT
    root AS path,
    NULL AS subject,
    format(
        'it was last crawled on {} UTC, {} ago; the limit is {}',
        strftime(finished_at, '%Y-%m-%d at %H:%M'), policy.duration(seconds), policy.duration(stale_seconds)
    ) AS message,
    'run `modelindex crawl ROOT`, or `modelindex forget ROOT` if it is gone for good' AS fix
FROM ages
WHERE seconds > stale_seconds
UNION ALL
SELECT
    root,
    'upgrade',
    format(
        'an older modelindex read {:,} of its model files, so they were not judged for wasteful exports, '
            || 'bad weights, pickle opcodes or device tags', count(DISTINCT path)
    ),
    'run `modelindex crawl ROOT`, which reads them again'
FROM (SELECT path, unnest(policy.ancestors(path)) AS ancestor FROM artifacts WHERE status = 'ok' AND kind IS NULL)
JOIN ages ON rtrim(ancestor, '/!') = rtrim(root, '/!')
GROUP BY root
