-- `torch.distributed.checkpoint`; DeepSpeed's mp_rank_00_model_states.pt, and Megatron's mp_rank_00/model_optim_rng.pt.
SELECT folder AS model, 1 AS reach FROM entries WHERE format = 'torch_distributed' AND holds = 'model'
UNION ALL
SELECT regexp_replace(folder, '/mp_rank_[\d_]+$', ''), 2
FROM entries WHERE contains(path, '/mp_rank_') AND holds = 'model'
