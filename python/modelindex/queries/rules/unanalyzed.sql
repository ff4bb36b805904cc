-- An exported model that could not be searched for every kind of waste.
-- severity: note
--
-- ## What it finds
-- A sound model whose code or nodes could not be followed, so that `training-mode`, `unfolded-batch-norm` and the
-- other rules about [waste](waste.md) may have missed something.
--
-- ## Example
-- A lite model whose `code/` folder was stripped to save space.
--
-- ## Why it matters
-- With no such finding, the model would seem to be clean.
--
-- ## Remedy
-- Check the model as it was exported, before it was stripped or converted.
SELECT
    path,
    'it was not fully searched for training mode and waste: ' || min(value) AS message,
    'check the model as it was exported, before it was stripped or converted' AS fix
FROM metadata SEMI JOIN (FROM artifacts WHERE status = 'ok') USING (path)
WHERE key = 'not_analyzed'
GROUP BY path
