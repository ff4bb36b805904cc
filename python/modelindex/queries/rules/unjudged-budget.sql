-- A model that one of its budgets cannot be held against.
-- severity: warning
--
-- ## What it finds
-- A sound model whose file lacks the fact that a [budget](policy.md#budgets) limits. The subject is the budget's key.
-- `check PATH` has no earlier version to compare with, so there `max-growth` is a note.
--
-- ## Example
-- `max-macs` on a lite model, which records no shapes.
--
-- ## Why it matters
-- The check would pass, though the model may cost any amount.
--
-- ## Remedy
-- Move that budget to a target that covers only the models that it can judge, or export the model with static shapes.
SELECT
    path,
    budget AS subject,
    format('`{}` was not judged: {}', budget, coalesce(unknown, 'only the warehouse has its earlier versions')) AS message,
    if(
        unknown IS NULL,
        'crawl it, and run `modelindex check` without paths',
        'set that budget in a target that leaves this model out'
    ) AS fix,
    if(unknown IS NULL, 'note', 'warning') AS severity
FROM policy.costs, policy.settings
WHERE unknown IS NOT NULL AND NOT coalesce(amount > most, false) OR budget = 'max-growth' AND on_paths
