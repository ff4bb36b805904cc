-- An adapter: adapter_config.json beside adapter_model.safetensors or .bin.
SELECT folder AS model, 1 AS reach,
    if(bool_or(name = 'adapter_config.json'), 'adapter_config.json ' || min(settings['fault']),
        'adapter_config.json is missing') AS fault
FROM entries WHERE name = 'adapter_config.json' OR (is_pretrained AND starts_with(name, 'adapter_model.'))
GROUP BY folder
-- A cache may hold the config alone.
HAVING bool_or(is_pretrained) OR NOT regexp_matches(folder, '/models--[^/]+/snapshots/')
