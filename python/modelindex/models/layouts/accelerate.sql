-- What `Accelerator.save_state` writes.
SELECT folder AS model, 3 AS reach FROM entries WHERE name = 'random_states_0.pkl'
