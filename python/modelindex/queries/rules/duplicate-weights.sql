-- Weights that one exported model stores twice.
-- severity: warning
--
-- ## What it finds
-- Equal matrices of 4,096 bytes or more in a TorchScript, lite, .pt2, .pte, ONNX, TFLite or Paddle model. Zips are
-- compared by their CRCs; other formats by samples and then in full, which also finds a transposed copy. Tied weights are
-- stored once, and vectors, masks and zeroed caches are left out. Under 1% of the weights and under 1 MiB, it is a note.
--
-- ## Example
-- A lite model after `_backport_for_mobile`, or a tied embedding that ONNX's constant folding stored again for the head.
--
-- ## Why it matters
-- Each copy is downloaded, stored and loaded.
--
-- ## Remedy
-- Tie the weights in the model, and keep the exporter from untying them.
SELECT
    path,
    format_bytes(size_bytes) || ' of its weights are stored twice: ' || listed AS message,
    CASE
        WHEN format = 'torch_lite' THEN 'run `modelindex fix FILE -o OUT`; save an int8 model under the qnnpack engine'
        WHEN format = 'torchscript' THEN 'run `modelindex fix FILE -o OUT`, or tie them before the export'
        WHEN format = 'onnx' THEN 'tie the weights, and export with `do_constant_folding=False`'
        WHEN format LIKE 'executorch%' THEN 'keep all users of a tied weight in one place: all in the delegate, or all '
            || 'outside it; or quantize the embedding'
        ELSE 'if they are meant to be one weight, tie them before the export: `head.weight = embedding.weight`'
    END AS fix,
    if(size_bytes < least(weight_bytes / 100, 1 << 20), 'note', 'warning') AS severity,
    {deduplicate: format IN ('torchscript', 'torch_lite')} AS conversion
FROM saved_query('_waste')
WHERE kind = 'duplicate-weights'
