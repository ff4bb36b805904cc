SELECT
    path,
    'it is an inference model, but holds the training operators ' || policy.first_few(training, 3) AS message,
    'run `modelindex fix FILE -o OUT`, which drops them and needs Paddle 3' AS fix
FROM (SELECT *, list_concat(backward_operators, optimizer_operators) AS training FROM artifacts)
WHERE status = 'ok' AND program_kind IS DISTINCT FROM 'training' AND len(training) > 0
