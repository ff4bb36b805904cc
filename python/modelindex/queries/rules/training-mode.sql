-- An exported model with dropout or batch norm in training mode.
-- severity: error
--
-- ## What it finds
-- Dropout, attention or a recurrent layer that drops values, and batch norm on the statistics of the batch, in
-- TorchScript, lite, .pt2, .pte, ETRecord, ONNX and Paddle inference models. A scripted module is only a warning, since
-- `.eval()` after loading cures it. Instance norm and dropout with p=0 are no finding.
--
-- ## Example
-- `torch.jit.trace(net, x)` or `torch.export.export(net, (x,))` without `net.eval()` before it.
--
-- ## Why it matters
-- The outputs are random, or depend on the other samples of the batch. Nothing fails.
--
-- ## Remedy
-- Call `.eval()` and export again. Batch norm also needs running statistics: `track_running_stats=True` in torch, and no
-- `use_global_stats=False` in Paddle.
SELECT
    path,
    'it runs in training mode, so its outputs are random or depend on the batch: ' || listed AS message,
    CASE
        WHEN is_curable THEN 'call `.eval()` before saving it, or after each `torch.jit.load`'
        WHEN format LIKE 'paddle%' THEN 'call `.eval()`, leave `use_global_stats` unset, and export it again'
        ELSE 'call `.eval()` and export it again; batch norm must track running statistics'
    END AS fix,
    if(is_curable, 'warning', 'error') AS severity
FROM (SELECT *, format = 'torchscript' AND by_attribute AS is_curable FROM saved_query('_waste'))
WHERE kind = 'training-mode'
