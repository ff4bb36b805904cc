-- The newest generation that all of a model's runtimes take.
SELECT
    path,
    min(max_bytecode) AS bytecode,
    min(release) FILTER (loader = 'torch') AS torch,
    min(release) FILTER (loader = 'paddle') AS paddle,
    list(runtime) FILTER (release IS NOT NULL) AS known_runtimes
FROM policy.runtimes
JOIN (SELECT * REPLACE (policy.version(release) AS release) FROM runtimes) USING (runtime)
JOIN (SELECT path, format, bytecode_version FROM stored.live_artifacts) USING (path)
WHERE list_contains(formats, format) AND (bytecode_version IS NULL OR max_bytecode < 9)
  AND format NOT IN ('torch_checkpoint', 'torchscript')
GROUP BY path
