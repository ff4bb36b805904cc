-- A runtime that is named for the pickle has the last word, and `incompatible-runtime` reports its refusals.
SELECT
    path,
    'pickle' AS subject,
    arg_min(message, refused.subject) || policy.more(count(*), 1, joint := '. And') AS message,
    arg_min(fix, refused.subject) AS fix
FROM policy.latest_refusals refused
ANTI JOIN (FROM policy.runtimes JOIN runtimes USING (runtime)) named
    ON named.path = refused.path AND starts_with(refused.runtime, named.loader || '==')
WHERE reason IN ('import', 'tree-layout')
GROUP BY path
