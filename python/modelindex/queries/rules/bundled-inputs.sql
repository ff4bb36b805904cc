-- Test inputs that ship inside a TorchScript or lite model.
-- severity: warning
--
-- ## What it finds
-- Bundled inputs that take 4,096 bytes or more. A .pt2, a .bpte and an ETRecord hold theirs by design, and only
-- `sections` shows those.
--
-- ## Example
-- `bundle_inputs(model, [(bundle_large_tensor(photo),)])`
--
-- ## Why it matters
-- Every device downloads and loads them, and they may be real users' data.
--
-- ## Remedy
-- Ship the model without them, or bundle `bundle_randn(...)`, which stores one element.
SELECT
    path,
    'it holds ' || format_bytes(size_bytes) || ' of bundled inputs' AS message,
    'run `modelindex fix FILE -o OUT`, or bundle `torch.utils.bundled_inputs.bundle_randn(...)` in their place' AS fix,
    {strip_inputs: true} AS conversion
FROM saved_query('_waste')
WHERE kind = 'bundled-inputs' AND size_bytes >= 4096
