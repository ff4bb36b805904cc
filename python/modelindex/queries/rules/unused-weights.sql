-- Weights that no method of an exported model reads.
-- severity: warning
--
-- ## What it finds
-- Unread tensors of 4,096 bytes or more in a TorchScript, lite, .pt2, .pte, ONNX, TFLite or Paddle inference model. A
-- tensor on a TorchScript's root module is left out, since an app may read it. Under 1% of the weights and under 1 MiB,
-- it is a note.
--
-- ## Example
-- The float weights that `convert_pt2e` leaves beside the int8 ones, or an auxiliary head that `forward` never calls.
--
-- ## Why it matters
-- They can make a quantized model larger than the float one.
--
-- ## Remedy
-- Delete them from the module before the export.
SELECT
    path,
    format_bytes(size_bytes) || ' of its weights are never read: ' || listed AS message,
    CASE format
        WHEN 'onnx' THEN 'remove the unused initializers, as `onnxscript.optimizer.optimize` does'
        WHEN 'torchscript' THEN 'delete them from the module before the export, or save `torch.jit.freeze(model.eval())`'
        ELSE 'delete them from the module before the export'
    END AS fix,
    if(size_bytes < least(weight_bytes / 100, 1 << 20), 'note', 'warning') AS severity
FROM saved_query('_waste')
WHERE kind = 'unused-weights'
