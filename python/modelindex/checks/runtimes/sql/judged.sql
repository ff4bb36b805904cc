-- Each sound model, once for each loader that is asked about it.
CREATE OR REPLACE TABLE runtime_models AS
SELECT a.entry, a.path, l.loader, a.format, a.format_version, a.bytecode_version, {calls} AS calls
FROM stored.live_artifacts a
JOIN (SELECT DISTINCT loader, unnest(formats) AS format FROM runtimes) l USING (format)
WHERE a.status = 'ok' AND ({where})
  AND (l.loader IN (SELECT loader FROM runtimes ANTI JOIN runtime_paths USING (runtime))
    OR a.path IN (SELECT path FROM runtime_paths))
  -- These two are asked only about the pickles that import them.
  AND (l.loader NOT IN ('numpy', 'scikit-learn') OR (a.entry, l.loader) IN (
    SELECT (entry, if(starts_with(name, 'numpy.'), 'numpy', 'scikit-learn')) FROM stored.imports
    WHERE {asks_imports} AND (starts_with(name, 'numpy.') OR starts_with(name, 'sklearn.'))
  ))
  -- Code compiled by AOTInductor has a loader of its own.
  AND NOT (a.format = 'torch_export' AND a.aotinductor_models IS NOT NULL);

CREATE OR REPLACE VIEW judged AS
SELECT DISTINCT m.path, r.runtime
FROM runtime_models m
JOIN (
    SELECT runtime, loader, unnest(formats) AS format FROM runtimes ANTI JOIN runtime_paths USING (runtime)
) r USING (loader, format)
UNION ALL
SELECT path, runtime FROM runtime_paths;
