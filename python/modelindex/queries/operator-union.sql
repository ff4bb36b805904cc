-- Every operator that a set of models needs. With -o ops.yaml, the list that a selective build takes.
-- $path = *: a glob for the models' paths, such as /models/android/*
-- $format = *: a glob for their format, such as torch_lite*
SELECT name AS operator, count(DISTINCT coalesce(model, path)) AS models, sum(count)::BIGINT AS uses
FROM operators JOIN artifacts USING (path) LEFT JOIN model_files USING (path)
WHERE regexp_matches(path, $path) AND format GLOB $format
GROUP BY ALL
ORDER BY operator
