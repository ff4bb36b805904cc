-- `torch.distributed.checkpoint`, and the ranks of Megatron and DeepSpeed.
SELECT folder AS model, 1 AS reach FROM entries WHERE format = 'torch_distributed' AND holds = 'model'
UNION ALL
SELECT folder, 2 FROM entries WHERE starts_with(name, 'mp_rank_') AND holds = 'model'
