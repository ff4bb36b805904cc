WITH reasons AS (
    -- Refusals that differ only in the name that is missing become one, with a list of names.
    SELECT
        path,
        runtime,
        -- A wrong format or version comes first: converting the model may well end the rest.
        CASE
            WHEN reason = 'no-bytecode' THEN 0 WHEN reason = 'format' THEN 1 WHEN ends_with(reason, '-version') THEN 2
            WHEN reason = 'wrong-values' THEN 4 ELSE 3
        END AS rank,
        CASE count(*)
            WHEN 1 THEN min(message)
            ELSE replace(arg_min(message, subject), min(subject), policy.first_few(list(subject), 8))
        END AS message,
        arg_min(fix, subject) AS fix,
        count(*) AS refusals
    FROM policy.refusals
    GROUP BY path, runtime, reason, split_part(fix, '; or use a release', 1),
        if(reason IN ('operator', 'not-selected', 'import', 'class', 'weights-only', 'main', 'device'), replace(message, subject, ''), message)
), gathered AS (
    SELECT path, runtime, list_sort(list({rank: rank, message: message, fix: fix})) AS reasons,
        sum(refusals) AS refusals, sum(refusals) > 1 AS has_many
    FROM reasons
    GROUP BY path, runtime
), worded AS (
    -- A fleet has few distinct lists of reasons. The releases that lift one refusal need not lift another.
    SELECT
        reasons,
        has_many,
        array_to_string([reason.message FOR reason IN reasons[:5]], '. Also, ')
            || policy.more(len(reasons), 5, joint := '. And') AS message,
        [split_part(reason.fix, '; or use a release', 1) FOR reason IN reasons[:5]] AS remedies
    FROM (SELECT DISTINCT reasons, has_many FROM gathered)
)
SELECT
    path,
    runtime AS subject,
    message,
    if(lifted = refusals, format('run `modelindex fix FILE -o OUT {}`. Or by hand: ', options), '')
        || if(has_many, all_remedies, reasons[1].fix) AS fix,
    conversion
FROM gathered
LEFT JOIN conversions USING (path, runtime)
JOIN (
    SELECT *, array_to_string([it FOR it, position IN remedies IF list_position(remedies, it) = position], '. Also, ')
        || '. Or see which releases load it, with `modelindex runtime which FILE`' AS all_remedies
    FROM worded
) USING (reasons, has_many)
