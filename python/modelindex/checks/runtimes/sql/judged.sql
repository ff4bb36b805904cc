-- Each sound model, once for each loader that is asked about it.
CREATE OR REPLACE TABLE runtime_models AS
SELECT a.entry, a.path, l.loader, a.format, a.format_version, a.bytecode_version
FROM stored.live_artifacts a
JOIN (SELECT DISTINCT loader, unnest(formats) AS format FROM runtimes) l USING (format)
WHERE a.status = 'ok'
  -- Code compiled by AOTInductor has a loader of its own.
  AND NOT (a.format = 'torch_export' AND a.aotinductor_models IS NOT NULL);

CREATE OR REPLACE VIEW judged AS
SELECT m.path, r.runtime
FROM runtime_models m
JOIN (SELECT runtime, loader, unnest(formats) AS format FROM runtimes) r USING (loader, format);
