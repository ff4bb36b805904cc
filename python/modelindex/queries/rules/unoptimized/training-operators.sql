SELECT
    path,
    'it is an inference model, but holds the training operators ' || policy.first_few(list(value), 3) AS message,
    'run `modelindex fix FILE -o OUT`, which drops them and needs Paddle 3' AS fix
FROM stored.metadata JOIN stored.live_artifacts USING (entry)
WHERE status = 'ok' AND key IN ('backward_operator', 'optimizer_operator')
  AND entry NOT IN (SELECT entry FROM stored.metadata WHERE key = 'program_kind' AND value = 'training')
GROUP BY path
