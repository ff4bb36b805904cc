SELECT
    path,
    'placeholders' AS subject,
    if(bool_or(numel = 0), 'it has empty placeholders for ', 'it has no values for the meta tensors ')
        || policy.first_few(list(name), 3) AS message,
    if(
        bool_or(numel = 0),
        'gather the weights before saving, or under ZeRO-3 run zero_to_fp32.py on the checkpoint',
        'load or initialize its weights before saving it'
    ) AS fix,
    if(count(*) FILTER (numel = 0) > 1, 'error', 'warning') AS severity
FROM stored.tensors JOIN (
    SELECT entry, path FROM stored.live_artifacts
    WHERE status = 'ok' AND format IN ('torch_checkpoint', 'torch_legacy', 'safetensors')
) USING (entry)
WHERE size_bytes = 0 AND NOT optimizer_state AND regexp_matches(name, '(^|[._])weight$') AND (len(shape) = 1 OR numel > 0)
    AND (numel = 0 OR device = 'meta')
    -- DeepSpeed's own checkpoints keep the weights with the optimizer's state.
    AND NOT ends_with(path, '_model_states.pt')
GROUP BY path
