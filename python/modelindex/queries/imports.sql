-- The globals that pickles name, rarest first. TorchScript's own classes are left out.
-- $name = *: a glob for the global, such as os.*
SELECT name, count(DISTINCT coalesce(model, path)) AS models, min(path) AS example
FROM imports LEFT JOIN model_files USING (path)
WHERE name GLOB $name AND NOT starts_with(name, '__torch__.')
GROUP BY ALL
ORDER BY models, name
