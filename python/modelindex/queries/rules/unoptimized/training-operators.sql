SELECT
    path,
    'it is an inference model, but holds the training operators ' || policy.first_few(training, 3) AS message,
    if(
        path IN (SELECT path FROM operators JOIN policy.dropped_calls d ON d.format = 'paddle_program' AND call = name),
        'export it again from its source, without them: it also has an operator that Paddle 3 lacks',
        'run `modelindex fix FILE -o OUT`, which drops them and needs Paddle 3'
    ) AS fix
FROM (SELECT *, list_concat(backward_operators, optimizer_operators) AS training FROM artifacts)
WHERE status = 'ok' AND program_kind IS DISTINCT FROM 'training' AND len(training) > 0
