-- A checkpoint of transformers' Trainer. Its output folder may have a trainer_state.json too, but no RNG state.
SELECT folder AS model, 3 AS reach
FROM entries WHERE holds = 'training_state' GROUP BY folder
HAVING (bool_or(name = 'trainer_state.json') AND bool_or(starts_with(name, 'rng_state')))
    OR (bool_or(name IN ('trainer_state.json', 'training_args.bin')) AND regexp_matches(folder, '/checkpoint-\d+$'))
