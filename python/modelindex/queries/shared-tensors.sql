-- Models that share most of their tensors with an older one, as a fine-tuned model does with its base.
-- $share = 0.5: the least part of a model's tensor bytes that the older one must hold too
-- safetensors and GGUF files take part after `crawl --checksum`.
-- Each model is held against one other, the first holder of most of its bytes: all pairs would be quadratic.
WITH models AS (
    SELECT min(path) AS path, row_number() OVER (ORDER BY min(modified_at), min(path)) AS model
    FROM artifacts
    WHERE status = 'ok'
    GROUP BY file_id
), held AS (
    SELECT model, fingerprint, any_value(size_bytes) AS bytes
    FROM tensors JOIN models USING (path)
    WHERE fingerprint IS NOT NULL AND size_bytes > 0 AND NOT optimizer_state
    GROUP BY model, fingerprint
), origins AS (
    SELECT fingerprint, min(model) AS base FROM held GROUP BY fingerprint HAVING count(*) > 1
), pairs AS (
    SELECT model, base
    FROM held JOIN origins USING (fingerprint)
    WHERE base < model
    GROUP BY model, base
    QUALIFY row_number() OVER (PARTITION BY model ORDER BY sum(bytes) DESC, base) = 1
), overlap AS (
    SELECT own.model, pairs.base, count(theirs.model) AS shared_tensors, count(*) AS tensors,
        sum(theirs.bytes)::BIGINT AS shared_bytes, sum(theirs.bytes) / sum(own.bytes) AS share
    FROM held AS own JOIN pairs USING (model)
    LEFT JOIN held AS theirs ON theirs.model = pairs.base AND theirs.fingerprint = own.fingerprint
    GROUP BY own.model, pairs.base
)
SELECT newer.path, older.path AS shares_with, round(share, 3) AS share, shared_tensors, tensors, shared_bytes
FROM overlap JOIN models AS newer USING (model) JOIN models AS older ON older.model = overlap.base
WHERE share >= $share::DOUBLE
ORDER BY shared_bytes DESC, newer.path
