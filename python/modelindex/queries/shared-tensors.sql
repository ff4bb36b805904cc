-- Models that share most of their tensors with an older one, as a fine-tuned model does with its base.
-- $share = 0.5: the least part of a model's tensor bytes that the older one must hold too
-- safetensors and GGUF files take part after `crawl --checksum`.
-- Each model is held against one other, the first holder of most of its bytes: all pairs would be quadratic.
WITH numbered AS (
    SELECT min(path) AS path, arg_min(entry, path) AS entry, min(coalesce(weights_fingerprint, path)) AS weights,
        row_number() OVER (ORDER BY min(modified_at), min(path))::INTEGER AS model
    FROM stored.live_artifacts
    WHERE status = 'ok'
    GROUP BY file_id
), models AS (
    -- A model with all the weights of an older one needs no comparing.
    SELECT path, entry, model, min(model) OVER (PARTITION BY weights) AS original FROM numbered
), held AS NOT MATERIALIZED (
    SELECT model, fingerprint, size_bytes AS bytes
    FROM stored.tensors JOIN (FROM models WHERE model = original) USING (entry)
    WHERE fingerprint IS NOT NULL AND size_bytes > 0 AND NOT optimizer_state
), origins AS (
    SELECT fingerprint, min(model) AS base FROM held GROUP BY fingerprint HAVING max(model) > base
), common AS (
    SELECT model, fingerprint, base, max(bytes) AS bytes FROM held JOIN origins USING (fingerprint) GROUP BY ALL
), pairs AS (
    SELECT model, base
    FROM common
    WHERE base < model
    GROUP BY model, base
    QUALIFY row_number() OVER (PARTITION BY model ORDER BY sum(bytes) DESC, base) = 1
), overlap AS (
    SELECT model, base, count(*) AS shared_tensors, sum(bytes)::BIGINT AS shared_bytes
    FROM (SELECT model, fingerprint, bytes, pairs.base FROM common JOIN pairs USING (model))
    SEMI JOIN (SELECT model AS base, fingerprint FROM common SEMI JOIN pairs ON pairs.base = common.model) USING (base, fingerprint)
    GROUP BY model, base
), likely AS (
    -- A model whose largest tensor alone dwarfs what it shares needs no exact total.
    FROM overlap JOIN (SELECT model, max(bytes) AS largest FROM held GROUP BY model) USING (model)
    WHERE shared_bytes / largest >= $share::DOUBLE
), totals AS (
    SELECT model, count(*) AS tensors, sum(bytes)::BIGINT AS bytes
    FROM (
        SELECT model, max(bytes) AS bytes FROM held
        WHERE model IN (SELECT model FROM likely UNION ALL SELECT original FROM models WHERE model > original)
        GROUP BY model, fingerprint
    )
    GROUP BY model
), found AS (
    SELECT model, base, shared_tensors, tensors, shared_bytes, bytes FROM likely JOIN totals USING (model)
    UNION ALL
    SELECT models.model, original, tensors, tensors, bytes, bytes FROM models JOIN totals ON totals.model = original
    WHERE models.model > original
)
SELECT newer.path, older.path AS shares_with, round(shared_bytes / bytes, 3) AS share, shared_tensors, tensors, shared_bytes
FROM found JOIN models AS newer USING (model) JOIN models AS older ON older.model = found.base
WHERE shared_bytes / bytes >= $share::DOUBLE
ORDER BY shared_bytes DESC, newer.path
