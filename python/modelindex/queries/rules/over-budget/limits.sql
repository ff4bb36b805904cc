SELECT
    path,
    budget AS subject,
    format('{}; `{}` is {}', message, budget, stated) AS message,
    CASE budget
        WHEN 'precision' THEN 'quantize it, or export it at that precision'
        WHEN 'max-size' THEN 'quantize it, or take out what `modelindex inspect` shows besides its weights'
        WHEN 'max-delegate-calls' THEN 'replace the operators that `modelindex inspect` shows between its delegate calls'
        ELSE 'export it with smaller inputs, or use a smaller network'
    END AS fix
FROM policy.costs
WHERE amount > most
