-- The tensors in which `--checksum` found something, and what their names and shapes say that they are.
SELECT
    path, dtype, numel, size_bytes, optimizer_state, nan_count, inf_count, zero_tail_bytes,
    coalesce(name, storage, 'a tensor') AS label,
    regexp_matches(lower(label), '(^|[./_:])(weights?|kernel|w|gamma|coefs?|running_(mean|var))(_\w*)?([./:]\d+|/.*)?$')
        AND NOT regexp_matches(lower(label), 'sample_weight|m(in|ax)_val') AS is_weight,
    regexp_matches(lower(label), '(^|[./_])(bias(es)?|beta|intercepts?_)(:0)?$') AS is_bias,
    regexp_matches(lower(label), 'mask|causal|tri[lu]|att(n|ention)[._]bias|logits?_bias|alibi') AS is_mask,
    [size FOR size IN shape IF size <> 1] AS sizes,
    format IN ('pickle', 'npz') OR (format = 'hdf5' AND framework IS NULL) AS may_be_data
FROM (
    -- With one OR of the three, DuckDB would read every tensor's name and shape.
    FROM stored.tensors WHERE nan_count > 0
    UNION ALL FROM stored.tensors WHERE inf_count > 0 AND coalesce(nan_count, 0) = 0
    UNION ALL FROM stored.tensors WHERE zero_tail_bytes > 0 AND coalesce(nan_count, 0) = 0 AND coalesce(inf_count, 0) = 0
) JOIN (SELECT entry, path, format, framework FROM stored.live_artifacts WHERE status = 'ok') USING (entry)
