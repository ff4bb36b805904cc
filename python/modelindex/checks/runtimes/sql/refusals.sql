-- A model may meet one gap in several graphs or with several counts of arguments: the largest speaks for all.
CREATE OR REPLACE MACRO runtime_problems(still_loads) AS TABLE
SELECT path, runtime, reason, subject, arg_max(message, amount) AS message, arg_max(fix, amount) AS fix
FROM (
    SELECT g.*, unnest(n.entries) AS entry
    FROM runtime_needs n
    JOIN runtime_gaps g ON g.loader = n.loader AND g.kind = n.kind AND g.needed = n.subject AND g.amount = n.amount
    JOIN runtimes r ON r.runtime = g.runtime AND r.loader = g.loader AND list_contains(r.formats, n.format)
    WHERE g.loads = still_loads
) JOIN runtime_models USING (entry, loader)
GROUP BY path, runtime, reason, subject;

CREATE OR REPLACE VIEW refusals AS FROM runtime_problems(false);
CREATE OR REPLACE VIEW failing_calls AS FROM runtime_problems(true) WHERE reason <> 'condition';
CREATE OR REPLACE VIEW conditions AS
SELECT path, runtime, subject AS condition FROM runtime_problems(true) WHERE reason = 'condition';
