-- The globals that pickles name, rarest first. TorchScript's own classes are left out.
-- $name = *: a glob for the global, such as os.*
SELECT name, count(DISTINCT path) AS models, min(path) AS example
FROM imports
WHERE name GLOB $name AND NOT starts_with(name, '__torch__.')
GROUP BY ALL
ORDER BY models, name
