-- `models`, with what speaks against removing each. The checkpoints of a run differ only in the numbers in their names.
WITH placed AS (
    SELECT *, regexp_replace(model, '/[^/]*$', '') AS parent, model[length(parent) + 2:] AS own_name,
        parent || '/' || regexp_replace(own_name, '\d+(\.\d+)?', '#', 'g') AS run,
        regexp_matches(own_name, '(?i)(^|[^a-z])(best|last|latest)([^a-z]|$)') AS is_marked
    FROM models
), wanted AS (
    -- An adapter's base may be named from another machine, so its last name decides.
    SELECT parse_filename(rtrim(base_model, '/')) AS name FROM placed WHERE layout = 'peft'
    UNION SELECT parse_filename(link_target) FROM files WHERE link_target IS NOT NULL
), best AS (
    -- Each checkpoint names the best until then. The furthest decides, and the last written, in case the run started again.
    SELECT regexp_replace(path, '(/checkpoint-\d+)?/[^/]*$', '/') AS folder, settings['best_checkpoint'] AS name
    FROM files WHERE settings['best_checkpoint'] IS NOT NULL
    QUALIFY rank() OVER (PARTITION BY folder ORDER BY settings['step']::BIGINT DESC) = 1
        OR rank() OVER (PARTITION BY folder ORDER BY modified_at DESC, settings['step']::BIGINT DESC) = 1
)
SELECT *,
    (coalesce(step, epoch) = max(coalesce(step, epoch)) OVER (PARTITION BY run)) IS TRUE AS is_latest,
    -- Lightning writes its latest checkpoint twice on purpose.
    (is_marked OR (is_latest AND bool_or(is_marked) OVER (PARTITION BY parent))
        OR model IN (SELECT folder || name FROM best)
        OR own_name IN (FROM wanted) OR parse_filename(name) IN (FROM wanted)) IS TRUE AS is_needed
FROM placed
