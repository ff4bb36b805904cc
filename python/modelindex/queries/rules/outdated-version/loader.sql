SELECT
    path,
    'loader' AS subject,
    string_agg(value, '. Also, ' ORDER BY value) AS message,
    CASE format
        WHEN 'etrecord'
            THEN 'generate the record again with a current ExecuTorch, or read it with the one that wrote it'
        ELSE 'export it again from its source with a current release'
    END AS fix
FROM stored.metadata JOIN stored.live_artifacts USING (entry)
WHERE status = 'ok' AND key = 'outdated'
  -- These generations exclude each other: a release that loads the old one cannot load the new. Not so for a .pte.
  AND NOT (format IN ('etrecord', 'torch_export', 'executorch_ptd') AND path IN (
    SELECT path FROM (SELECT path, unnest(known_runtimes) AS runtime FROM ceilings)
    ANTI JOIN policy.refusals USING (path, runtime)
  ))
GROUP BY path, format
