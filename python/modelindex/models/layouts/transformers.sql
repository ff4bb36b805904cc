-- What `save_pretrained` writes: config.json beside the weights, which may be in shards and in several formats.
SELECT folder AS model, 1 AS reach, 'config.json ' || settings['fault'] AS fault
FROM (SELECT folder, settings FROM entries WHERE name = 'config.json') JOIN weight_folders USING (folder)
WHERE is_pretrained OR settings['architecture'] IS NOT NULL
UNION ALL
-- Only transformers writes generation_config.json, and never without config.json, but for an adapter.
SELECT folder, 1, 'config.json is missing'
FROM entries SEMI JOIN (FROM weight_folders WHERE is_pretrained) USING (folder)
ANTI JOIN (FROM entries WHERE name IN ('config.json', 'adapter_config.json')) USING (folder)
WHERE name = 'generation_config.json'
UNION ALL
-- `from_pretrained` finds shards only by their index.
SELECT folder, 1, 'its shards have no index, such as model.safetensors.index.json'
FROM entries GROUP BY folder
HAVING bool_or(name = 'config.json' AND settings['architecture'] IS NOT NULL) AND bool_or(is_pretrained)
    AND bool_and(contains(name, '-of-') AND NOT ends_with(path, '.json')) FILTER (is_pretrained)
