-- Every model, as its owner counts them.
-- $path = *: a glob for the models' paths
SELECT name, layout, architecture, parameter_count, step, size_bytes, status, model
FROM models
WHERE regexp_matches(model, $path)
ORDER BY model
