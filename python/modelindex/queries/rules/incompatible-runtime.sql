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
-- Each finding names its own. `modelindex runtime --help` shows how to list the releases that do load a model, and
-- how to describe a build that has operators or backends of its own.
WITH ranked AS (
    -- A wrong format or version comes first: converting the model may well end the rest.
    SELECT *, CASE
        WHEN reason IN ('no-bytecode', 'format') THEN 0 WHEN ends_with(reason, '-version') THEN 1
        WHEN reason IN ('operator', 'arguments', 'not-selected') THEN 3 ELSE 2
    END AS rank
    FROM policy.refusals
), gathered AS (
    SELECT path, runtime, list_sort(list({rank: rank, message: message, fix: fix})) AS reasons
    FROM ranked
    GROUP BY path, runtime
)
SELECT
    path,
    runtime AS subject,
    array_to_string([reason.message FOR reason IN reasons[:5]], '. Also, ')
        || if(len(reasons) > 5, format('. And {} more', len(reasons) - 5), '') AS message,
    array_to_string([
        reason.fix FOR reason, position IN reasons[:5]
        IF list_position([split_part(other.fix, ';', 1) FOR other IN reasons], split_part(reason.fix, ';', 1)) = position
    ], '. Also, ') AS fix
FROM gathered
