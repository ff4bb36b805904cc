-- A model's folder that lacks a part, or whose config does not fit its weights.
-- severity: error
--
-- ## What it finds
-- A missing shard or index. A checkpoint, an adapter or an interrupted download without weights. A config.json that is missing, truncated or not JSON. A
-- truncated tokenizer. A diffusers pipeline without a component's weights, or a sentence-transformers model without a module.
-- A config.json whose layers or vocabulary are not those of the weights. Each model gets one finding.
--
-- ## Example
-- A download stops, and leaves a folder without `model-00002-of-00003.safetensors`.
--
-- ## Why it matters
-- `from_pretrained` raises an error, or only warns and fills the missing layers with random numbers.
--
-- ## Remedy
-- Copy the whole folder again, or save the model again. If the crawl meets checkpoints while they are being written,
-- set `grace-period` in the policy.
SELECT model AS path, error AS message, 'copy its whole folder again, or save it again' AS fix
FROM models WHERE status = 'incomplete'
