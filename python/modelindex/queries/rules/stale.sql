-- A root that has not been crawled for too long.
-- severity: warning
--
-- ## What it finds
-- A root whose own last crawl is older than `stale-after` in the policy, by default 7 days. A crawl of another root
-- does not count, and one of a folder above it does. A forgotten root is never stale. No baseline hides this rule.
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
    format(
        'it was last crawled on {} UTC, {} ago; the limit is {}',
        strftime(finished_at, '%Y-%m-%d at %H:%M'), policy.duration(seconds), policy.duration(stale_seconds)
    ) AS message,
    'run `modelindex crawl ROOT`, or `modelindex forget ROOT` if it is gone for good' AS fix
FROM ages
WHERE seconds > stale_seconds
