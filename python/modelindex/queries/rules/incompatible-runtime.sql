-- A model that a named runtime would refuse to load.
-- severity: error
--
-- ## What it finds
-- For each runtime from `--runtime` or the policy, the sound models of its formats that it would refuse: a bytecode or
-- archive version that is too new or too old, no bytecode for a lite loader, a layout that it cannot read, an
-- operator, argument, class or backend that it lacks, or external weights that no .ptd beside the model holds. With no
-- runtime named, it finds nothing. There is one finding for each model and runtime, and the runtime is its subject.
--
-- ## Why it matters
-- The app fails when it loads the model, often at start and only on the devices that still have the old runtime.
--
-- ## Remedy
-- Each finding names its own. For a lite runtime, `modelindex fix FILE -o OUT --runtime RUNTIME` converts, backports
-- and drops debug records as needed. `modelindex runtime which FILE` lists the releases that do load a model, and
-- `modelindex runtime --help` shows how to describe a build that has operators or backends of its own.
WITH reasons AS (
    -- Refusals that differ only in the name that is missing become one, with a list of names.
    SELECT
        path,
        runtime,
        -- A wrong format or version comes first: converting the model may well end the rest.
        CASE
            WHEN reason = 'no-bytecode' THEN 0 WHEN reason = 'format' THEN 1 WHEN ends_with(reason, '-version') THEN 2
            ELSE 3
        END AS rank,
        CASE count(*)
            WHEN 1 THEN min(message)
            ELSE replace(arg_min(message, subject), min(subject), policy.first_few(list(subject), 8))
        END AS message,
        arg_min(fix, subject) AS fix,
        count(*) AS refusals
    FROM policy.refusals
    GROUP BY path, runtime, reason, split_part(fix, ';', 1),
        if(reason IN ('operator', 'not-selected', 'import', 'class'), replace(message, subject, ''), message)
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
            || if(len(reasons) > 5, format('. And {} more', len(reasons) - 5), '') AS message,
        [split_part(reason.fix, '; or use a release', 1) FOR reason IN reasons[:5]] AS remedies
    FROM (SELECT DISTINCT reasons, has_many FROM gathered)
), liftable AS (
    -- The refusals that `fix` can lift.
    SELECT
        path,
        runtime,
        max_bytecode,
        bool_or(subject IN ('no_bytecode', 'flatbuffer') OR try_cast(subject AS INTEGER) < min_bytecode) AS is_resaved,
        bool_or(try_cast(subject AS INTEGER) > max_bytecode) AS is_too_new,
        bool_or(reason = 'debug-records') AS has_debug_records,
        count(*) AS lifted
    FROM policy.refusals JOIN runtimes USING (runtime)
    WHERE max_bytecode >= 4
      AND (reason IN ('no-bytecode', 'bytecode-version', 'debug-records') OR subject = 'flatbuffer')
    GROUP BY ALL
), conversions AS (
    -- What a newer torch saves must be lowered again for a lite loader before 1.12.
    SELECT path, runtime, lifted, {
        lite: is_resaved IS true,
        bytecode: if(is_too_new OR (is_resaved AND max_bytecode < 9), max_bytecode, NULL),
        strip_debug: has_debug_records OR (is_resaved AND max_bytecode < 9) IS true
    } AS conversion
    FROM liftable
)
SELECT
    path,
    runtime AS subject,
    message,
    if(lifted = refusals, format('run `modelindex fix FILE -o OUT --runtime {}`. Or by hand: ', runtime), '')
        || if(has_many, all_remedies, reasons[1].fix) AS fix,
    conversion
FROM gathered
LEFT JOIN conversions USING (path, runtime)
JOIN (
    SELECT *, array_to_string([it FOR it, position IN remedies IF list_position(remedies, it) = position], '. Also, ')
        || '. Or see which releases load it, with `modelindex runtime which FILE`' AS all_remedies
    FROM worded
) USING (reasons, has_many)
