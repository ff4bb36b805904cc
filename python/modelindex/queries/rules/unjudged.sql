-- A model that neither its target's runtimes nor its app's libraries could judge.
-- severity: warning
--
-- ## What it finds
-- Each sound model that a target covers and that no named runtime judged. A format that modelindex knows no runtime
-- for, such as safetensors, is only a note, unless the target is `mobile`. Also each model in an app whose own
-- library of that runtime cannot be judged, such as a selective build of torch, if no named runtime judged it.
--
-- ## Example
-- A .pte in the folder of a target whose `runtimes` are `["torch-lite==1.13"]`.
--
-- ## Why it matters
-- The check would pass with no word on whether that model loads, and it may be in the wrong folder.
--
-- ## Remedy
-- Add the runtime that loads it to the target, or narrow the target's `paths`.
SELECT
    path,
    format('no runtime of the target {} is asked about this {} file', min(target), format) AS message,
    if(is_loadable, 'add the runtime that loads it to the target, or narrow', 'narrow') || ' the target''s `paths`' AS fix,
    if(is_loadable OR bool_or(mobile), 'warning', 'note') AS severity
FROM (SELECT path, format, loaders <> [] AS is_loadable FROM policy.unjudged JOIN formats USING (format))
JOIN (FROM policy.targets SEMI JOIN policy.scope_runtimes USING (scope)) USING (path)
GROUP BY path, format, is_loadable
UNION ALL
SELECT
    path,
    format('it was not held against {} in the app, whose strings tell no known release or whole build', min(library)),
    'name the runtime that the app ships, with --runtime or in a target',
    'warning'
FROM (
    SELECT regexp_replace(path, '!/[^!]*$', '') AS app, path, loaders
    FROM policy.unjudged JOIN formats USING (format) ANTI JOIN (FROM policy.targets SEMI JOIN policy.scope_runtimes USING (scope)) USING (path)
    WHERE contains(path, '!/')
)
JOIN (
    SELECT regexp_replace(path, '!/[^!]*$', '') AS app, parse_filename(path) AS library, unnest(map_keys(settings)) AS key
    FROM files WHERE ends_with(path, '.so')
) USING (app)
WHERE list_contains(loaders, replace(key, 'runtime:', ''))
GROUP BY path
