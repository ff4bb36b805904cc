-- A model that was prepared for quantization-aware training (QAT), and never converted.
-- severity: warning
--
-- ## What it finds
-- Fake-quantize operators in a TorchScript, lite, .pt2, .pte, ETRecord, TFLite or Paddle inference model. ONNX writes
-- them as ordinary QuantizeLinear and DequantizeLinear, so it cannot be told there.
--
-- ## Example
-- Saving the result of `prepare_qat_pt2e` or `prepare_qat` without `convert_pt2e` or `convert`.
--
-- ## Why it matters
-- It has the accuracy of an int8 model, the size of a float one, and is slower than both.
--
-- ## Remedy
-- Convert it, and export the result.
SELECT
    path,
    'it only imitates quantization, on ' || coalesce(format_bytes(weight_bytes) || ' of ', '') || 'float weights: '
        || listed AS message,
    CASE
        WHEN format LIKE 'paddle%' THEN 'export the result of `QAT.convert`'
        WHEN format = 'tflite' THEN 'convert it again with `converter.optimizations = [tf.lite.Optimize.DEFAULT]`'
        WHEN format IN ('torchscript', 'torch_lite', 'torch_lite_flatbuffer')
            THEN 'export the result of `torch.ao.quantization.convert` or `convert_fx`'
        ELSE 'export the result of `convert_pt2e`'
    END AS fix
FROM saved_query('_waste')
WHERE kind = 'fake-quantization'
