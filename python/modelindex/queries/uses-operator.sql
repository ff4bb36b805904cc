-- The models that use an operator, in any of its overloads.
-- $operator: a name such as aten::conv2d, or a glob such as *conv*
SELECT path, name AS operator, sum(count)::BIGINT AS uses
FROM operators
WHERE name GLOB $operator OR name GLOB $operator || '.*'
GROUP BY ALL
ORDER BY path, operator
