SELECT
    path,
    'loader' AS subject,
    array_to_string(outdated, '. Also, ') AS message,
    CASE format
        WHEN 'etrecord'
            THEN 'generate the record again with a current ExecuTorch, or read it with the one that wrote it'
        ELSE 'export it again from its source with a current release'
    END AS fix
FROM artifacts
WHERE status = 'ok' AND outdated IS NOT NULL
  -- These generations exclude each other: a release that loads the old one cannot load the new. Not so for a .pte.
  AND NOT (format IN ('etrecord', 'torch_export', 'executorch_ptd') AND path IN (
    SELECT path FROM (SELECT path, unnest(known_runtimes) AS runtime FROM ceilings)
    ANTI JOIN policy.refusals USING (path, runtime)
  ))
